"""The CIFAR ResNets of He et al. (2016), with shortcuts that have no parameters."""

from torch import Tensor, nn

BLOCKS = {"cifar-resnet20": 3, "cifar-resnet56": 9, "cifar-resnet110": 18}


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.padding = (outputs - inputs) // 2
        self.conv1 = nn.Conv2d(inputs, outputs, 3, outputs // inputs, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)

    def forward(self, images: Tensor) -> Tensor:
        change: Tensor = self.bn2(self.conv2(self.bn1(self.conv1(images)).relu_()))
        if self.padding:
            padding = (0, 0, 0, 0, self.padding, self.padding)
            images = nn.functional.pad(images[:, :, ::2, ::2], padding)
        return change.add_(images).relu_()


class CifarResNet(nn.Module):
    def __init__(self, architecture: str, classes: int, channels: int = 3) -> None:
        super().__init__()

        def stage(inputs: int, outputs: int) -> nn.Module:
            rest = (_Block(outputs, outputs) for _ in range(BLOCKS[architecture] - 1))
            return nn.Sequential(_Block(inputs, outputs), *rest)

        self.conv1 = nn.Conv2d(channels, 16, 3, 1, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(16)
        self.layer1, self.layer2, self.layer3 = stage(16, 16), stage(16, 32), stage(32, 64)
        self.linear = nn.Linear(64, classes)

    def forward(self, images: Tensor) -> Tensor:
        features = self.layer3(self.layer2(self.layer1(self.bn1(self.conv1(images)).relu_())))
        logits: Tensor = self.linear(features.mean((2, 3)))
        return logits

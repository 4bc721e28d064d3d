"""A small network for short sounds: a log-mel spectrogram and four convolutions."""

import torch
from torch import Tensor, nn

ARCHITECTURE = "audio-logmel"
_BANDS = 32


def _mel_filters(rate: int, size: int) -> Tensor:
    """Return triangular filters that are evenly spaced on the mel scale, over an FFT's bins."""
    mels = torch.log1p(torch.fft.rfftfreq(size, 1 / rate) / 700)
    places = mels / mels[-1] * (_BANDS + 1)
    return (1 - (places - torch.arange(1, _BANDS + 1)[:, None]).abs()).clamp(min=0)


class LogMelNet(nn.Module):
    """Takes (N, 1, samples). Windows last 32 ms and overlap by half."""

    window: Tensor
    filters: Tensor

    def __init__(self, rate: int, classes: int) -> None:
        super().__init__()
        self.size = 2 * round(0.016 * rate)
        self.register_buffer("window", torch.hann_window(self.size), persistent=False)
        self.register_buffer("filters", _mel_filters(rate, self.size), persistent=False)
        layers: list[nn.Module] = [nn.BatchNorm2d(1)]
        for inputs, outputs, stride in ((1, 16, 1), (16, 32, 2), (32, 64, 2), (64, 96, 2)):
            convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
            layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
        self.layers = nn.Sequential(*layers)
        self.linear = nn.Linear(96 * _BANDS // 8, classes)

    def forward(self, sounds: Tensor) -> Tensor:
        spectra = torch.stft(
            sounds[:, 0],
            self.size,
            self.size // 2,
            window=self.window,
            pad_mode="constant",
            return_complex=True,
        )
        mels = (self.filters @ (spectra.real.square() + spectra.imag.square()) + 1e-7).log()
        logits: Tensor = self.linear(self.layers(mels[:, None]).amax(3).flatten(1))
        return logits

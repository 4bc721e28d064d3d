"""A module is put in eval mode and back, and its own `train` is never called."""

from contextlib import ExitStack

import pytest
import torch
from torch import nn
from torchvision.models.feature_extraction import create_feature_extractor

import gammacert
from gammacert.engine.modes import enter_eval_mode, set_mode

from samples import brightness, flat


class Trainable(nn.Module):
    """Like Ultralytics' YOLO, whose `train` starts a training job."""

    def __init__(self):
        super().__init__()
        self.dropout, self.jobs = nn.Dropout(0.9), []

    def forward(self, batch):
        return brightness(self.dropout(batch))

    def train(self, trainer=None, **options):
        self.jobs.append(trainer)


class WithOwnEval(Trainable):
    """Gives the opposite answers until its own `eval` has been called."""

    sign = -1

    def forward(self, batch):
        return self.sign * super().forward(batch)

    def eval(self):
        self.sign = 1
        self.dropout.eval()
        return self


class WithEvalJob(Trainable):
    def eval(self, loader):
        self.jobs.append(loader)


@pytest.mark.parametrize("kind", [Trainable, WithOwnEval, WithEvalJob])
@pytest.mark.parametrize("wrapped", [lambda one: one, nn.Sequential, lambda one: one.forward])
def test_no_training_job_is_started_and_an_own_eval_is_honoured(kind, wrapped):
    network = kind()
    results = gammacert.prove(wrapped(network), flat(5, 250), range=(0.9, 1.1))
    assert [(one.status, one.prediction) for one in results] == [("proved", 0), ("proved", 1)]
    assert not network.jobs and network.training and network.dropout.training


def test_the_steps_of_a_training_start_no_training_job_either():
    set_mode(nn.Sequential(network := Trainable()), training=False)
    assert not network.jobs and not network.dropout.training


def test_a_module_whose_own_train_switches_its_mode_is_switched_both_ways():
    class Switching(nn.Module):
        sign = -1

        def forward(self, batch):
            return self.sign * brightness(batch)

        def train(self, mode=True):
            self.sign = -1 if mode else 1
            return super().train(mode)

    assert gammacert.predict(network := Switching(), flat(250))[0].prediction == 1
    assert network.training and network.sign == -1


def test_a_librarys_own_switch_is_used_both_ways():
    class Branching(nn.Module):
        def forward(self, batch):
            return torch.abs(batch * (2 if self.training else 3))

    network = create_feature_extractor(Branching(), {"abs": "out"})
    with ExitStack() as restore:
        enter_eval_mode(nn.Sequential(network), restore)
        assert network(torch.ones(1))["out"] == 3
    assert network(torch.ones(1))["out"] == 2

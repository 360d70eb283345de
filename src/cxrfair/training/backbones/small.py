"""The demo's network of four layers. It has no published weights."""

from itertools import pairwise

from torch import nn

from cxrfair.config.network import NetworkSettings
from cxrfair.training.backbones.base import BackboneFamily, State
from cxrfair.training.model_folder import Blueprint


class Small(BackboneFamily):
    def blueprint(self, settings: NetworkSettings, weights: State | None = None) -> Blueprint:
        return Blueprint(architecture=settings.architecture, image_size=settings.image_size)

    def build(self, blueprint: Blueprint) -> tuple[nn.Module, int]:
        widths = [1, 16, 32, 64, 64]
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(widths):
            layers += [
                nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False),
                nn.BatchNorm2d(outputs),
                nn.ReLU(inplace=True),
            ]
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten()), widths[-1]

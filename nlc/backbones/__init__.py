"""Feature extractors, and the network that puts a linear head on one."""

from nlc.backbones.network import Network, Traits, check_backbone, encoder_network
from nlc.backbones.pretrained import pretrained_side

__all__ = ["Network", "Traits", "check_backbone", "encoder_network", "pretrained_side"]

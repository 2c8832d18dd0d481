"""One LightningModule for each method."""

from nlc.methods.backward import Backward
from nlc.methods.base import Method
from nlc.methods.baseline import Baseline
from nlc.methods.bootstrapping import Bootstrapping
from nlc.methods.co_teaching import CoTeaching
from nlc.methods.disc import DISC
from nlc.methods.divide_mix import DivideMix
from nlc.methods.elr import ELR
from nlc.methods.forward import Forward
from nlc.methods.gce import GCE
from nlc.methods.ill import ILL
from nlc.methods.importance import Importance
from nlc.methods.jocor import JoCoR
from nlc.methods.m_correction import MCorrection
from nlc.methods.mlc import MLC
from nlc.methods.mlcgr import MLCGR
from nlc.methods.mlnt import MLNT
from nlc.methods.mslc import MSLC
from nlc.methods.pro_mix import ProMix
from nlc.methods.relabel import Relabel
from nlc.methods.sce import SCE
from nlc.methods.sop import SOP
from nlc.methods.ssr import SSR
from nlc.methods.t_revision import TRevision, TRevisionAlpha, TRevisionSoftmax
from nlc.methods.vol_min_net import VolMinNet

__all__ = [
    "DISC",
    "ELR",
    "GCE",
    "ILL",
    "MLC",
    "MLCGR",
    "MLNT",
    "MSLC",
    "SCE",
    "SOP",
    "SSR",
    "Backward",
    "Baseline",
    "Bootstrapping",
    "CoTeaching",
    "DivideMix",
    "Forward",
    "Importance",
    "JoCoR",
    "MCorrection",
    "Method",
    "ProMix",
    "Relabel",
    "TRevision",
    "TRevisionAlpha",
    "TRevisionSoftmax",
    "VolMinNet",
]

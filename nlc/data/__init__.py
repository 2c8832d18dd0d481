"""One LightningDataModule for each data set."""

from nlc.data.arrays import Arrays
from nlc.data.base import NoisyData
from nlc.data.cifar import CIFAR10, CIFAR100
from nlc.data.clothing import Clothing1M
from nlc.data.digits import Digits
from nlc.data.fashion import FashionMNIST, FashionMNIST03, FashionMNIST06
from nlc.data.images import Images
from nlc.data.opening import open_data as open_data
from nlc.data.own import FromDataset, from_dataset
from nlc.data.own import adapt as adapt
from nlc.data.table import Table
from nlc.data.web import Animal10N, Food101N, WebVision50

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "Animal10N",
    "Arrays",
    "Clothing1M",
    "Digits",
    "FashionMNIST",
    "FashionMNIST03",
    "FashionMNIST06",
    "Food101N",
    "FromDataset",
    "Images",
    "NoisyData",
    "Table",
    "WebVision50",
    "from_dataset",
]

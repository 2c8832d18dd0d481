"""From samples and their given labels to the chance of each true class. Plain torch, with no Trainer."""

from nlc.judging.judgement import Judgement
from nlc.judging.judges import judge_epoch, judge_features, judge_logits
from nlc.judging.labels import Labels

__all__ = ["Judgement", "Labels", "judge_epoch", "judge_features", "judge_logits"]

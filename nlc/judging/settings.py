"""The main constants of the judging and of `Relabel`, in one table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    # The fit.
    rounds: int = 4  # in each, the sources learn from the last posterior
    # There are up to twice as many while each multiplies the junk by more than this, and adds this share of the set.
    junk_growth: tuple[float, float] = (1.05, 5e-4)
    steps: int = 12  # of EM in a round
    pilot: tuple[int, int] = (5000, 80)  # rows that suffice to fit an epoch's logits: in all, and for each class
    negligible: float = 1e-3  # a chance that teaches nothing
    candidates: int = 24  # the classes that are considered for a sample
    drawn_candidates: int = 4  # of those, if there are more classes
    fewest_witnesses: int = 5  # the labels of a class with fewer are taken as they are
    first_weight: float = 8.0  # of the evidence in the first guess; a typical sample's lead has the size 1
    anchors: float = 0.35  # the surest share of the samples, whose labels bound the rate of errors
    anchor_slack: float = 2.0  # the rate of all samples may be this many times theirs
    doubt_reach: float = 6.0  # the evidence errs only within this many times its share of errors, from the least sure
    boundary: float = 0.25  # a sample is next to one if its lead is below this share of the mean
    few_slips: int = 5  # so many labels that disagree far from any boundary have no say in the weights
    gap: float = 0.105  # with a smaller share of such samples, a gap parts the classes
    proof: float = 140.0  # else noise has to raise the log-likelihood by this times the excess
    most_proof: float = 7.0
    level: float = 0.6  # no proof is needed if the surest samples have this share of the disagreement of all
    luck: float = 2.0  # deviations by which the evidence has to beat chance, to be evidence at all

    # The sources of evidence.
    folds: tuple[int, int] = (10, 30)  # in a large set, and in a small one
    centre_ridge: float = 2.0  # in units of a column's variance
    neighbours: int = 30
    neighbour_width: int = 96  # wider vectors are searched in this many principal directions
    neighbour_probes: int = 3  # the cells in which they are searched, in a large set
    kernel_budget: float = 6e9  # samples × landmarks²
    fewest_landmarks: int = 256
    kernel_trial: int = 600  # samples on which the kernel's width and ridge are chosen
    kernel_middle: int = 5000  # samples on whose mean its features are centred
    kernel_widths: tuple[float, ...] = (1.0, 4.0, 16.0, 64.0)  # as the exponent at the median distance
    kernel_ridges: tuple[float, ...] = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
    kernel_relief: float = 0.5  # corrected labels need only this share of the ridge that the given ones need
    perceptrons: int = 3
    perceptron_width: int = 256
    perceptron_samples: int = 4000  # from this many on, they are asked too
    firmness: float = 3.0  # the power of the posterior that they learn
    perceptron_epochs: tuple[float, ...] = (0.3, 0.3, 0.5, 0.7, 1.2)  # in each round, as their targets get better
    perceptron_steps: tuple[int, int] = (40, 400)  # but no fewer and no more than these
    table_width: int = 64  # up to this many columns, trees are asked too
    tree_classes: int = 100  # with more, a forest would not fit into memory
    trees: int = 16  # in each fold
    perceptron_batch: int = 512
    perceptron_rate: float = 0.06  # it is divided by the root of the number of columns
    perceptron_decay: float = 0.3
    dropped_columns: float = 0.2  # at each of their steps
    vote_floor: float = 0.05  # added to a share of votes before its logarithm
    fewest_groups: int = 40  # with fewer, one row of each does not show the shape of the data
    sampled: int = 20_000  # rows that are enough for a covariance or a tree

    # The priors of the weights on the evidence, as (mean, deviation).
    total_weight: tuple[float, float] = (6.0, 2.0)
    weighing_samples: int = 500  # with fewer, the sources' weights are held closer to each other
    class_bias: float = 1.0  # a deviation
    prior_share: float = 0.5  # of the log of a class's size, as the centre of its bias
    junk_offset: tuple[float, float] = (-7.0, 1.5)
    junk_oddness: tuple[float, float] = (2.0, 0.7)
    junk_mixing: tuple[float, float] = (4.0, 2.0)
    junk_signs: tuple[float, float] = (0.0, 1.0)
    oddness: tuple[float, float] = (3.0, 9.0)  # in deviations: less means nothing, and more adds nothing
    stray: float = 7.0  # a sample this odd is listed even if its label agrees with the evidence

    # The priors of the noise model, in wrong labels.
    rate_prior: float = 3.0  # pulls a class's rate of errors to that of all classes
    pattern_prior: float = 3.0  # pulls the labels of a class's errors to those of all errors
    target_prior: float = 5.0  # spreads all errors over the labels
    most_noise: float = 0.85  # of a class's labels

    # Errors that follow the looks.
    sharpening: tuple[tuple[float, float], ...] = ((0, 1), (0.15, 1.3), (0.5, 3.2), (2, 4.5))  # by noise over doubt
    # Their pull to the next likeliest class: by chance, from and to that of people, and that of the evidence's own.
    lookalike: tuple[float, ...] = (0.07, 0.15, 0.5, 0.65)
    lookalike_prior: float = 0.4  # how human errors are taken to be, where too few classes cannot show it
    noise_to_doubt: float = 0.5  # below this ratio, only the clearest errors show their kind
    slips: float = 0.05  # the share of a review's decisions that may be mistaken
    too_crowded: tuple[float, float] = (0.15, 0.2)  # boundaries with this share of the samples get none
    sharpening_doubt: float = 0.3  # the deviation of its logarithm before any review

    # Two names for one class.
    partners: int = 3  # the classes that each class is most often taken for, which are tried as its other name
    inseparable: float = 0.66  # no source may reach this AUC between them, even with luck
    own_ground: float = 3.3  # deviations by which a name may lead where the evidence favours it most
    recognised: float = 0.7  # the AUC of the two together against the rest

    # The classifier.
    accuracy_for_balance: float = 0.005  # given up on the common classes, to serve the rare ones
    balance: float = 0.75  # a sample is drawn as often as the size of its label to minus this power
    least_precision: float = 0.3  # the size of a class is at least this share of that of its label
    vector_batch: tuple[int, int] = (32, 512)  # an epoch has as many steps as the first number, if these sizes allow
    epochs: tuple[int, int] = (10, 30)  # with features at hand, and from scratch
    least_noise: float = 0.01  # in the validation loss, so that no one label decides it

    # The network as its own evidence.
    trust: tuple[float, float] = (0.2, 0.65)  # from scratch, a disagreement may be a hard sample yet to be learned
    tempering: tuple[float, float] = (0.2, 0.4)  # the part of the fit over which the trust falls from 1
    youth: tuple[int, int] = (12, 120_000)  # from scratch, the plain labels fade over so many epochs or samples
    consistent_share: float = 0.5  # of harsh images, from which a weak view is worth its pass
    remembering: float = 0.7  # the share of a sample's mean prediction that each epoch keeps
    warm_up: tuple[float, float] = (1 / 3, 1.2)  # up to this part of the fit, while an epoch multiplies the gain so
    count_doubt: float = 3.0  # counts from inferred classes vary this many times as much as those from known ones
    memorising: float = 0.3  # the share of harsh images, for each epoch over the root of the samples in a class
    harsh_ramp_epochs: int = 4
    sketch: int = 128  # random directions of its features, on which the labels are judged at the end


SETTINGS = Settings()

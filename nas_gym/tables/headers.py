"""What the name of a column says about it. Letter case and punctuation change nothing."""

import re
from collections.abc import Iterable
from enum import Enum, auto

from nas_gym.data.columns import UNNAMED


class Role(Enum):
    CHOICE = auto()
    SEED = auto()  # Tells repeated runs of one architecture apart.
    RUN = auto()  # The id of a run.
    ID = auto()  # Of a row, a run or an architecture: the name does not say.
    NOTE = auto()  # Where, when and by whom a run was made.
    STATUS = auto()
    PROGRESS = auto()  # How long a run had trained.
    DATASET = auto()
    METRIC = auto()
    CONSTANT = auto()
    UNKNOWN = auto()


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_LOSSES = _set(
    """loss losses error errors err mse rmse rmsle msle mae mape smape nll ppl perplexity xent ce
    bce crossentropy brier wer cer fid bpc bpd regret deviance misclassification latency"""
)
_GAINS = _set(
    """accuracy acc top f1 r2 auc auroc auprc roc ap map precision recall iou miou dice bleu rouge
    psnr ssim ndcg mrr mcc kappa pearson spearman correlation likelihood reward return fitness
    quality performance perf win success throughput"""
)
_SPLITS = {
    "validation": _set("val valid validation validate dev eval evaluation cv oob"),
    "test": _set("test testing tst te holdout heldout unseen"),
    "training": _set("train training trn tr"),
}
_SPLIT_WORDS = frozenset[str]().union(*_SPLITS.values())
_HELD_OUT = _SPLITS["validation"] | _SPLITS["test"]
# These leave the direction of a score as it is. Any other word may turn it, as "drop" does.
_NEUTRAL = _SPLIT_WORDS | _set(
    """score scores metric metrics mean avg average median best final last max min total overall
    top at k rate pct percent percentage episode epoch step balanced macro micro weighted binary
    categorical sparse class classification squared absolute abs root log cross entropy l1 l2 neg
    negative user attrs summary env runners sampler results rollout ep cifar imagenet mnist"""
)
_RESOURCES = _set(
    """flops gflops mflops macs params parameters memory mem energy cost speed fps time seconds
    secs sec ms minutes hours duration runtime walltime elapsed"""
)
_MEASURES = _RESOURCES | _set(
    """score metric metrics objective result best final mean avg std sem stddev rank entropy
    proposals queries cached held"""
)
# Those three are in the names of settings too, such as eval_every.
_METRICS = _LOSSES | _GAINS | _MEASURES | _HELD_OUT - {"eval", "evaluation", "cv"}
_SETTINGS = _set(
    """lr learning momentum nesterov decay wd weight weights dropout drop batch bs optimizer
    optimiser optim opt solver scheduler schedule sched warmup patience width depth layer layers
    unit units neurons hidden channels filters heads head blocks block cells cell stages kernel
    stride padding pool pooling activation act norm normalization normalisation bn op ops operation
    edge node model arch architecture backbone network net encoder decoder embedding embed emb dim
    ff ffn mlp conv attention skip resolution alpha beta gamma lambda eta epsilon eps l1 l2 reg
    regularization penalty clip smoothing temperature augment augmentation aug mixup cutmix
    estimators trees leaves leaf subsample degree neighbors criterion algorithm method kind variant
    scale coef factor multiplier threshold limit tol tolerance mixed amp init linear exponential
    bpe symbols"""
)
# These go with a setting as well as with a metric.
_QUALIFIERS = _set(
    """n num number of max min use size rate ratio type fn function prob train training initial
    base grad gradient label d"""
)
_LENGTHS = _set("epochs steps iterations iters rounds")
_PROGRESS = _set("epoch step iteration iter round checkpoint fidelity budget resource resources")
_SEEDS = _set(
    "seed seeds rng prng fold kfold rep repeat repetition replicate replica replication restart"
)
_OF_SEEDS = _SPLIT_WORDS | _set(
    "value key state k outer inner cross random rand data split init model global torch numpy env"
)
_AMOUNTS = _set("n num max min use size count rate ratio prob")
_RUNS = _set("run trial job attempt")
_IDS = _set("id idx index number num no nr uuid uid hash name row config experiment exp arm sweep")
_NOTES = _set(
    """date datetime timestamp created updated started ended at host hostname machine pid user
    worker agent note notes comment comments description reason message tag tags commit path dir
    logdir folder file filename url"""
)
_DATASETS = _set("dataset task benchmark")
_VOCABULARY = _METRICS | _SETTINGS | _QUALIFIERS | _LENGTHS | _PROGRESS | _SEEDS | _RUNS | _IDS
_VOCABULARY |= _NOTES | _DATASETS | _SPLIT_WORDS
_VOCABULARY |= _set("neg negative status state random cross exit code log")
_PIECE = re.compile(
    "|".join(sorted((k for k in _VOCABULARY if len(k) > 2 or k == "id"), key=len, reverse=True))
)
# Each is made of the words of settings, and is as often measured.
_EITHER = re.compile(r"(model|network|net) size|(grad|gradient|weights?) norm")
_ARITHMETIC = re.compile(
    r"^\s*[-\u2212\d]|(?<![^\W_])(?<!-)10*(\.0)?\s*[-\u2212/]"
)  # As in 1-accuracy.
_SEED = re.compile(r"(seed|rand(om)? ?(state|key)|\b(split|cv) (id|idx|index|no|num|number))$")
_STATUS = re.compile(
    r"((run|trial|job|exit|final|train|training) )?(status|state)|(exit|return) code"
)


def words_of(name: str) -> list[str]:
    """Return a name's words without its numbers. Known words that were run together are split."""
    words: list[str] = []
    for token in re.findall(r"(?<![a-z])(?:f1|r2|l1|l2)(?!\d)|[^\W\d_]+", name.casefold()):
        pieces = _PIECE.findall(token)
        words += pieces if "".join(pieces) == token else [token]
    return words


def role_by_name(name: str) -> Role:
    """Return UNKNOWN unless all that the name says points one way."""
    words = words_of(name)
    text = " ".join(words)
    said = set(words)
    if name.casefold().startswith((UNNAMED, "unnamed: ")) or name == "#":
        return Role.ID
    if not words or _EITHER.fullmatch(text):
        return Role.UNKNOWN
    is_count = words[0] in ("n", "num", "number")
    if _SEED.search(text) or (said & _SEEDS and said <= _SEEDS | _OF_SEEDS | _IDS and not is_count):
        return Role.SEED
    for role, nouns in (Role.RUN, _RUNS), (Role.DATASET, _DATASETS):
        if words[0] in nouns and said <= nouns | _IDS:
            return role
    if said <= _IDS:
        return Role.ID
    if said & _PROGRESS and said <= _PROGRESS | _IDS | {"global", "current", "training", "trainer"}:
        return Role.PROGRESS
    if said & _SETTINGS:
        return Role.CHOICE if said <= _SETTINGS | _QUALIFIERS | _LENGTHS else Role.UNKNOWN
    if _STATUS.fullmatch(text):
        return Role.STATUS
    if said & _METRICS:
        return Role.METRIC
    if words[-1] in _NOTES:
        return Role.NOTE
    is_planned_length = words[0] in ("n", "num", "max") and words[-1] in _LENGTHS | _PROGRESS
    is_variable = re.fullmatch(r"[a-su-x]", text)  # As in x1, but t is a time and y a result.
    if is_planned_length or is_variable or text in ("rate", "step size"):
        return Role.CHOICE
    return Role.UNKNOWN


def is_unfamiliar(name: str) -> bool:
    """Say whether a choice of this name could as well be a seed or an epoch."""
    said = set(words_of(name))
    if name.casefold() in ("e", "i", "s") or re.search("seed|rng", name.casefold()):
        return said.isdisjoint(_AMOUNTS)
    is_setting = bool(said & _SETTINGS) and said.isdisjoint(_IDS | _PROGRESS)
    return role_by_name(name) is Role.UNKNOWN and not is_setting and said.isdisjoint(_AMOUNTS)


def hints_at_repeats(name: str) -> bool:
    """Say whether some part of a name is a word for repeated runs."""
    pattern = r"seed|\bp?rng|fold|\b(cv|splits?|reps?|runs?|trials?|rand|rs)\b"
    return re.search(pattern, " ".join(words_of(name))) is not None


def names_a_length(name: str) -> bool:
    """Say whether a choice of this name may be the number of epochs or steps of a run."""
    return not (_LENGTHS | _PROGRESS).isdisjoint(words_of(name))


def split_named_in(name: str) -> str | None:
    """Return "validation", "test" or "training" if a name says which data a score is of."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name)
    text = re.sub(r"\b(hold|held) out\b", "holdout", " ".join(words_of(spaced)))
    # The rest of a word may be a metric that we do not know, as in testaupr.
    words = re.sub(r"\b(test|holdout|heldout|train(?!er|able))", r"\1 ", text).split()
    if text in ("te", "tr"):  # Alone, these are languages.
        return None
    named = [split for word in words for split, spellings in _SPLITS.items() if word in spellings]
    # In train/val_acc, the first word is only a logger's section.
    return min(named, key=lambda split: split == "training", default=None)


def leans_lower(name: str) -> bool | None:
    """Return True if a name has the word of a loss, False if that of a gain, and else None."""
    said = set(words_of(name))
    is_loss = bool(said & _LOSSES) or {"cross", "entropy"} <= said
    is_loss |= any(word.endswith(("loss", "error")) for word in said)
    is_gain = bool(said & (_GAINS - {"top"} if is_loss else _GAINS))
    if is_loss == is_gain:
        return None
    return is_loss != bool(said & {"neg", "negative"})


def lower_is_better(name: str) -> bool | None:
    """Return the direction of a score of this name, or None unless all of the name says one."""
    said = set(words_of(name))
    if _ARITHMETIC.search(name) or not said <= _LOSSES | _GAINS | _NEUTRAL:
        return None
    if said & (_LOSSES | _GAINS) or {"cross", "entropy"} <= said:
        return leans_lower(name)
    rest = said - _HELD_OUT - {"score", "mean", "avg", "best", "final", "metrics"}
    return False if said & (_HELD_OUT | {"score"}) and not rest else None


def names_a_score(name: str) -> bool:
    """Say whether a name is that of a trained model's quality, and not of its size or speed."""
    if not (_RESOURCES | {"latency", "throughput", "size"}).isdisjoint(words_of(name)):
        return False
    return split_named_in(name) is not None or lower_is_better(name) is not None


def names_an_objective(name: str) -> bool:
    """Say whether a column of this name may hold the loss function that a run was trained on."""
    said = set(words_of(name))
    objectives = {"loss", "objective", "criterion"}
    return bool(said & objectives) and said <= objectives | {
        "fn",
        "func",
        "function",
        "type",
        "name",
    }


def holds_kinds_of_score(name: str, texts: Iterable[str]) -> bool:
    """Say whether a column's values tell what each row's score is: val or test, acc or loss."""
    values = {text.strip() for text in texts} - {""}
    if len(values) < 2:
        return False
    splits = set(map(split_named_in, values))
    if None not in splits and len(splits) > 1:
        return True
    is_free_text = role_by_name(name) in (Role.NOTE, Role.ID, Role.RUN)
    if not is_free_text and any(v.casefold() in _SPLIT_WORDS and split_named_in(v) for v in values):
        return True
    if names_an_objective(name) or all(lower_is_better(value) is None for value in values):
        return False
    return 2 * sum(role_by_name(value) is Role.METRIC for value in values) > len(values)

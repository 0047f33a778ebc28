"""The display title and explanation of each metric.

The HTML reports show them, and docs/glossary.md must list the same text.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

CLASS_IOU_PREFIX = "iou_"  # followed by the name of a class of a label map


class MetricDescription(NamedTuple):
    """A metric's display title, and an explanation of its meaning and healthy behavior."""

    title: str
    explanation: str


# The metrics that training logs to metrics.jsonl.
METRIC_DESCRIPTIONS = {
    "score": MetricDescription(
        "Score",
        "The distance between the samples and the real data. It should fall toward the real-data "
        "baseline.",
    ),
    "variety": MetricDescription(
        "Diversity",
        "The variance of the samples' features relative to the real images', where 1 is equal. It "
        "starts near 0 and should rise, on digits above 0.75. A later drop is mode collapse.",
    ),
    "copies": MetricDescription(
        "Memorization rate",
        "The fraction of samples that are copies of a training image. Up to 0.01 is the false "
        "positive rate, and above 0.1 the generator is memorizing.",
    ),
    "d_loss": MetricDescription(
        "Discriminator loss",
        "The discriminator's adversarial loss, without the penalty. It should stay level, not "
        "fall: chance is 1.39 for the original loss, 2 for the hinge loss and 0 for a critic.",
    ),
    "g_loss": MetricDescription(
        "Generator loss",
        "The generator's adversarial loss, without auxiliary losses. Its level says little about "
        "quality, but a steady rise means that the discriminator is dominating.",
    ),
    "d_real": MetricDescription(
        "Output on real samples",
        "The discriminator's mean logit on the batch's real samples, before any sigmoid.",
    ),
    "d_fake": MetricDescription(
        "Output on generated samples",
        "The mean logit on generated samples. It should stay slightly below the output on real "
        "samples.",
    ),
    "d_train": MetricDescription(
        "Output on training samples",
        "The discriminator's mean logit on up to 128 training samples, without augmentation.",
    ),
    "d_holdout": MetricDescription(
        "Output on held-out samples",
        "The mean logit on held-out samples. If it falls far below the output on training "
        "samples, the discriminator has overfitted.",
    ),
    "penalty": MetricDescription(
        "Penalty",
        "The gradient penalty times its weight. It is added to the discriminator loss, and should "
        "settle at a small value.",
    ),
    "critic_gap": MetricDescription(
        "Critic gap",
        "The critic's mean output on real samples minus that on generated samples, which "
        "estimates the Wasserstein distance. It should rise at first, and then fall as the "
        "samples improve.",
    ),
    "js_estimate": MetricDescription(
        "Estimated JS divergence",
        "The Jensen-Shannon divergence that the discriminator loss implies. At 0.69 the "
        "discriminator is always right, and at 0 it is at chance.",
    ),
    "divergence": MetricDescription(
        "Estimated f-divergence",
        "The discriminator's lower bound on the loss's f-divergence. It should fall.",
    ),
    "pairing": MetricDescription(
        "Pairing loss",
        "The distance from each sample to the training image whose latent code generated it. It "
        "should fall.",
    ),
    "code_loss": MetricDescription(
        "Code loss",
        "InfoGAN's error in recovering the latent codes from the samples. It should fall to near "
        "0.",
    ),
    "cycle": MetricDescription(
        "Cycle loss",
        "The weighted pixel error after translating to the other domain and back. It should fall.",
    ),
    "identity": MetricDescription(
        "Identity loss",
        "The weighted change to an image that is already in the target domain. It should be small.",
    ),
    "reconstruction": MetricDescription(
        "Reconstruction loss",
        "The weighted pixel error against the target or, in XGAN, the input. It should fall.",
    ),
    "matching": MetricDescription(
        "Feature matching loss",
        "The weighted error against the target, in the backbone's features. It should fall.",
    ),
    "colourfulness": MetricDescription(
        "Colorfulness loss",
        "The weighted difference between the chroma standard deviations of the output and the "
        "target. It should be small.",
    ),
    "domain": MetricDescription(
        "Domain loss",
        "XGAN's weighted error in classifying an embedding's domain. It should stay level and "
        "above 0.",
    ),
    "semantic": MetricDescription(
        "Semantic loss",
        "XGAN's weighted distance between the embeddings of an image and its translation. It "
        "should fall.",
    ),
    "round_trip": MetricDescription(
        "Round-trip error",
        "The mean pixel error after translating to the other domain and back, with pixels from -1 "
        "to 1. It should fall.",
    ),
    "unreal": MetricDescription(
        "Distance to the target domain",
        "The component of a translation score that measures the distance between the outputs and "
        "real targets.",
    ),
    "unfaithful": MetricDescription(
        "Content mismatch",
        "The component of a translation score that measures lost content. At 0 none is lost, and "
        "near 100 the input is ignored.",
    ),
    "mean_iou": MetricDescription(
        "Mean IoU",
        "The intersection over union of the output and the target label maps, averaged over the "
        "classes. It should rise toward 1.",
    ),
    "mean_error": MetricDescription(
        "Mean error",
        "The mean absolute difference between the outputs and the targets, in percent of the "
        "targets' range. It should fall.",
    ),
    "error_ratio": MetricDescription(
        "Training error ratio",
        "The pixel error on training pairs divided by that on held-out pairs. It should stay near "
        "1, and falls toward 0 if the generator memorizes its pairs.",
    ),
    "w1": MetricDescription(
        "Wasserstein distance",
        "The true Wasserstein-1 distance between the data and the samples. It should fall.",
    ),
    "w1_floor": MetricDescription(
        "Real-data baseline",
        "The distance between two sets of real points. No generator can get much closer.",
    ),
    "js": MetricDescription(
        "True JS divergence",
        "The Jensen-Shannon divergence between the data and the samples. It should fall toward 0.",
    ),
    "kl": MetricDescription(
        "KL(data ‖ samples)",
        "It is large when modes are missing, and should fall toward 0.",
    ),
    "reverse_kl": MetricDescription(
        "KL(samples ‖ data)",
        "It is large when samples lie outside the data's support, and should fall toward 0.",
    ),
    "modes": MetricDescription(
        "Modes covered",
        "The number of modes that receive at least a fifth of their expected samples. It should "
        "reach the total.",
    ),
    "real_modes": MetricDescription(
        "Modes in the data",
        "The number of modes that the data has.",
    ),
    "good": MetricDescription(
        "Good samples",
        "The fraction of samples within three standard deviations of a mode. It should rise "
        "toward 1.",
    ),
    "push": MetricDescription(
        "Gradient on the samples",
        "The mean norm of the generator loss's gradient with respect to the samples. If it falls "
        "to 0 while the samples are still wrong, the gradient has vanished.",
    ),
    "augment_p": MetricDescription(
        "Augmentation probability",
        "The probability with which ADA applies each transform. It rises as the discriminator "
        "overfits, up to 0.8.",
    ),
    "real_sign": MetricDescription(
        "Overfitting signal",
        "The mean sign of the output on real samples. ADA's target for it is 0.6.",
    ),
    "step": MetricDescription(
        "Step",
        "The number of generator updates so far.",
    ),
    "epoch": MetricDescription(
        "Epoch",
        "Passes of the data through the discriminator. It is logged if epochs= is set.",
    ),
    "seconds": MetricDescription(
        "Seconds",
        "The training time, without startup or pauses.",
    ),
    "lr_factor": MetricDescription(
        "Learning-rate factor",
        "The schedule's multiplier on the learning rate.",
    ),
    "rung": MetricDescription(
        "Rung",
        "The fraction of the training duration at which a search compared this trial with the "
        "others.",
    ),
}

# The metrics that gan-eval reports for images.
EVALUATION_METRIC_DESCRIPTIONS = {
    "fid": MetricDescription("FID", "lower is better"),
    "kid": MetricDescription("KID", "lower is better"),
    "precision": MetricDescription("Precision", "the fraction of samples near real images"),
    "recall": MetricDescription("Recall", "the fraction of real images near samples"),
    "copies": MetricDescription("Copies", "the fraction of samples that copy a training image"),
}


def get_metric_description(name: str) -> MetricDescription:
    """Return the description of the logged metric `name`.

    The suffix "_a" or "_b" marks one domain's value in a translation run. An unknown metric, such
    as a plug-in's, gets its name as the title and an empty explanation.
    """
    if name.startswith(CLASS_IOU_PREFIX):
        return MetricDescription(f"IoU of class {name.removeprefix(CLASS_IOU_PREFIX)}", "")
    base_name, _, domain = name.rpartition("_")
    if domain in ("a", "b") and base_name in METRIC_DESCRIPTIONS:
        title, explanation = METRIC_DESCRIPTIONS[base_name]
        return MetricDescription(f"{title}, domain {domain}", explanation)
    return METRIC_DESCRIPTIONS.get(name, MetricDescription(name, ""))


def get_class_ious(metrics: Mapping[str, Any]) -> dict[str, float]:
    """Return the IoU of each class that `metrics` has, by the name of the class."""
    return {
        name.removeprefix(CLASS_IOU_PREFIX): value
        for name, value in metrics.items()
        if name.startswith(CLASS_IOU_PREFIX)
    }

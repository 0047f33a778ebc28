"""FID, KID, precision and recall, computed by torch-fidelity."""

from torch import Tensor

# Precision and recall use each image's three nearest neighbors.
MIN_SAMPLE_COUNT = 4
# With fewer samples in either set, the covariance of 2048 features is singular.
MIN_FID_SAMPLE_COUNT = 2048
KID_SUBSET_SIZE = 1000


def compute_fidelity_metrics(
    fake_features: Tensor, real_features: Tensor, seed: int
) -> dict[str, float | None]:
    """Return "fid", "kid", "kid_std", "precision" and "recall" of two [count, dim] feature sets.

    "fid" and "kid_std" are None if either set is too small for them. `seed` selects KID's subsets.
    """
    from torch_fidelity import metric_fid, metric_kid, metric_prc

    sample_count = min(len(fake_features), len(real_features))
    fid = None
    if sample_count >= MIN_FID_SAMPLE_COUNT:
        fake_statistics = metric_fid.fid_features_to_statistics(fake_features)
        real_statistics = metric_fid.fid_features_to_statistics(real_features)
        fid_metrics = metric_fid.fid_statistics_to_metric(
            fake_statistics, real_statistics, verbose=False
        )
        fid = fid_metrics["frechet_inception_distance"]
    kid_metrics = metric_kid.kid_features_to_metric(
        fake_features,
        real_features,
        kid_subset_size=min(KID_SUBSET_SIZE, sample_count),
        rng_seed=seed % 2**32,
        verbose=False,
    )
    coverage_metrics = metric_prc.prc_features_to_metric(
        fake_features, real_features, save_cpu_ram=True, prc_batch_size=2000, verbose=False
    )
    # Subsets that each contain every sample would have a standard deviation of zero.
    has_distinct_subsets = sample_count > KID_SUBSET_SIZE
    return {
        "fid": fid,
        "kid": kid_metrics["kernel_inception_distance_mean"],
        "kid_std": kid_metrics["kernel_inception_distance_std"] if has_distinct_subsets else None,
        "precision": coverage_metrics["precision"],
        "recall": coverage_metrics["recall"],
    }

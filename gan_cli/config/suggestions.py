"""Errors for unknown keys and choices, which suggest what the user probably meant."""

from collections.abc import Collection, Iterable

from gan_cli.config.keys import get_all_options
from gan_cli.config.raw_config import RawConfig, drop_tuned_rules, flatten_config
from gan_cli.config.registry import GROUPS, get_components
from gan_cli.utils.errors import UserError, find_similar_names, suggest_names

# For each key, the space-separated names that other GAN codebases use for it.
KEY_SYNONYMS = {
    "schedule.critic_steps": "n_critic ncritic n_dis d_steps d_iters diters critic_iters",
    "penalty.weight": "lambda_gp gp_weight gp_lambda lambda gamma r1_gamma",
    "penalty.limit": "clip_value clamp weight_clip",
    "net.latent": "z_dim latent_dim latent_size noise_dim nz z_size",
    "net.width": "ngf ndf hidden_dim",
    "optim.lr": "lr learning_rate",
    "optim.g_lr": "lr_g glr",
    "optim.d_lr": "lr_d dlr",
    "optim.beta1": "b1",
    "optim.beta2": "b2",
    "optim": "optimizer optimiser",
    "data.size": "image_size imagesize img_size resolution",
    "data.channels": "nc",
    "data.path": "dataroot data_dir data_path data_root folder train train_dir",
    "data.holdout": "test val validation test_dir val_dir val_split",
    "data.mirror": "flip hflip xflip",
    "data": "dataset",
    "epochs": "n_epochs num_epochs max_epochs niter",
    "steps": "iters iterations max_steps num_steps kimg",
    "batch_size": "batch batchsize bs",
    "accumulate": "grad_accum accumulate_grad_batches",
    "seed": "manualseed random_seed",
    "device": "gpu gpus cuda accelerator",
    "out": "outdir outf output output_dir save_dir",
    "resume": "run ckpt ckpt_path",
    "every.sample": "sample_interval",
    "model.cycle": "lambda_cyc lambda_cycle",
    "model.reconstruction": "lambda_l1 lambda_pixel",
}
# For each suggestion, the space-separated names of the models that it is closest to.
MODEL_SYNONYMS = {
    "model=projected, whose generator is style-based": (
        "stylegan stylegan2 stylegan3 stylegan2_ada fastgan progan"
    ),
    "model=gan loss=least_squares": "lsgan",
    "model=gan, with an f-divergence as its loss=": "fgan f_gan",
    "model=dcgan loss=hinge net.d_norm=spectral": "sngan",
    "model=rpgan": "r3gan",
    "model=gan": "vanilla vanilla_gan",
}
CONDITIONAL_MODELS = ("biggan", "cgan")


class NoEffectError(UserError):
    """The error for an overridden `key` that has no effect with the selected components."""

    def __init__(
        self, key: str, group: str, selected_name: str, alternatives: Collection[str] = ()
    ) -> None:
        """Create the error. `alternatives` names the components of `group` that use `key`."""
        fix = "Remove it."
        if alternatives:
            choices = " or ".join(f"{group}={name}" for name in alternatives)
            fix = f"Add {choices}, or remove it."
        super().__init__(f"{key} has no effect with {group}={selected_name}. {fix}")
        self.key = key


def create_unknown_choice_error(group: str, name: str, valid_names: Iterable[str]) -> UserError:
    """Return the error for `group=name`, where `name` is not among `valid_names`."""
    hint = suggest_names(name, valid_names)
    closest_model = _find_synonym(name, MODEL_SYNONYMS)
    if group == "model" and closest_model:
        hint = f"The closest equivalent is {closest_model}."
    if group == "experiment":
        hint += " For a custom experiment, add --config-dir DIRECTORY."
    return UserError(f"There is no {group} called {name}. {hint}")


def create_unknown_key_error(key: str, raw_config: RawConfig) -> UserError:
    """Return the error for a `key` that `raw_config` does not have.

    The error is a NoEffectError if another component of the same group has the key.
    """
    group, _, option_name = key.partition(".")
    if key == "model.conditional":
        return NoEffectError(key, group, raw_config[group]["name"], CONDITIONAL_MODELS)
    if group in GROUPS:
        if option_name == "name":
            return UserError(f"{key} cannot be set. Select a component with {group}=NAME.")
        components = get_components(group).values()
        alternatives = [other.name for other in components if option_name in other.options]
        if alternatives:
            return NoEffectError(key, group, raw_config[group]["name"], alternatives)
    if "@" in key:
        return UserError(f"{key}: a group cannot be moved to another package. Remove the @.")
    return UserError(f"There is no key {key}. {_suggest_key(key, raw_config)}")


def _suggest_key(key: str, raw_config: RawConfig) -> str:
    """Return a sentence that suggests a valid key for the unknown `key`."""
    synonym = _find_synonym(key.rpartition(".")[2], KEY_SYNONYMS)
    if synonym:
        return f"Did you mean {synonym}?"
    all_keys = flatten_config(drop_tuned_rules(raw_config)).keys() | get_all_options().keys()
    valid_keys = {valid_key.removesuffix(".name") for valid_key in all_keys} - {key}
    if find_similar_names(key, valid_keys):
        return suggest_names(key, valid_keys)
    return "See --help. A custom key must be referenced by a ${...} interpolation."


def _find_synonym(name: str, synonyms: dict[str, str]) -> str | None:
    """Return the key of `synonyms` whose list contains `name`, ignoring case and hyphens."""
    normalized_name = name.lower().replace("-", "_")
    for replacement, names in synonyms.items():
        if normalized_name in names.split():
            return replacement
    return None

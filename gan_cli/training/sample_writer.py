"""The sample grids that a run saves in samples/."""

from PIL import Image

from gan_cli.evaluation.evaluator import Evaluator
from gan_cli.images.marker import save_png
from gan_cli.runs.directory import RunDirectory
from gan_cli.runs.retention import select_evenly_spaced
from gan_cli.training.builder import TrainingSetup
from gan_cli.training.validator import create_ema_sampler


class SampleWriter:
    """Renders real and generated samples to PNG files, and retains `keep.samples` of the grids."""

    def __init__(self, run: RunDirectory, setup: TrainingSetup, evaluator: Evaluator) -> None:
        self.run = run
        self.setup = setup
        self.evaluator = evaluator

    def save_initial_samples(self) -> None:
        """Save real.png and, for a new run, the grid of the untrained generator."""
        save_png(self.evaluator.render_real_samples(), self.run.path / "samples" / "real.png")
        if self.setup.config.every.sample and self.setup.trainer.step == 0:
            self._save_grid()

    def save_step_samples(self) -> Image.Image:
        """Save and return the grid of the current step, and delete grids beyond `keep.samples`."""
        image = self._save_grid()
        steps = self.run.list_steps("samples")
        retained_steps = select_evenly_spaced(steps, self.setup.config.keep.samples)
        self.run.delete_steps_except("samples", retained_steps)
        return image

    def _save_grid(self) -> Image.Image:
        trainer = self.setup.trainer
        image = self.evaluator.render_samples(trainer.method, create_ema_sampler(self.setup))
        save_png(image, self.run.get_step_path("samples", trainer.step))
        return image

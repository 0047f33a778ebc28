"""XGAN (Royer et al. 2018): unpaired image translation through a code shared by both domains.

The paper trains one discriminator and suggests a second for the other direction, which is used
here. Its optional teacher loss needs a pretrained network and is not implemented.
"""

from torch import Tensor, nn
from torch.nn import functional as F

from gan_cli.config.components.models import XGanModelOptions
from gan_cli.methods.method import Batch, Parts, Terms
from gan_cli.methods.unpaired import Translation, UnpairedTranslationMethod
from gan_cli.nets.layers.convolution import Conv2d
from gan_cli.nets.xgan import XGANTranslator
from gan_cli.utils.errors import UserError

DEFAULT_OPTIONS = XGanModelOptions()


def reverse_gradient(tensor: Tensor) -> Tensor:
    """Return the value of `tensor`, of any shape, and negate its gradient in the backward pass."""
    return 2 * tensor.detach() - tensor


class XGAN(UnpairedTranslationMethod):
    """Unpaired translation through a shared code, with XGAN's three auxiliary losses.

    They are the reconstruction, domain-adversarial and semantic consistency losses.
    """

    generator: XGANTranslator

    def __init__(self, parts: Parts, options: XGanModelOptions = DEFAULT_OPTIONS) -> None:
        super().__init__(parts)
        if not isinstance(self.generator, XGANTranslator):
            raise UserError(
                "model=xgan needs a net that encodes both domains into a shared code. Use net=xgan."
            )
        self.reconstruction_weight = options.reconstruction
        self.domain_weight = options.domain
        self.semantic_weight = options.semantic
        code_channels = self.generator.code_channels
        self.domain_classifier = nn.Sequential(
            Conv2d(code_channels, code_channels, stride=1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(code_channels, 1, 1),
        )

    def get_generator_parameters(self) -> list[nn.Parameter]:
        """Return the parameters of the generator and of the domain classifier."""
        return [*self.generator.parameters(), *self.domain_classifier.parameters()]

    def translate_batch(self, batch: Batch, source_domain: str, target_domain: str) -> Translation:
        """Return the translation of `batch[source_domain]`, with XGAN's three auxiliary losses."""
        images = batch[source_domain]
        code = self.generator.encode(images, source_domain)
        fake = self.generator.decode(code, target_domain, images.shape)

        def compute_auxiliary_losses() -> Terms:
            reconstruction = self.generator.decode(code, source_domain, images.shape)
            # The classifier learns the code's domain, and the encoder gets the opposite gradient.
            domain_b_logits = self.domain_classifier(reverse_gradient(code)).float()
            losses = {
                "reconstruction": self.reconstruction_weight * F.mse_loss(reconstruction, images)
            }
            wrong_domain_logits = -domain_b_logits if source_domain == "b" else domain_b_logits
            losses["domain"] = self.domain_weight * F.softplus(wrong_domain_logits).mean()
            translated_code = self.generator.encode(fake, target_domain)
            losses["semantic"] = self.semantic_weight * F.mse_loss(translated_code, code)
            return losses

        return Translation(fake, compute_auxiliary_losses)

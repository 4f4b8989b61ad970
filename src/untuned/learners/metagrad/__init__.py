"""MetaGrad, composed of a controller, its experts and a constraint handler."""

from untuned.learners.metagrad.learner import MetaGrad
from untuned.learners.metagrad.slab import Slab

__all__ = ["MetaGrad", "Slab"]

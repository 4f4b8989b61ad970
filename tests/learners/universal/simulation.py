import numpy as np


def run_rounds(losses, learner):
    """Return the iterates. Single-round calls avoid compiling a second loop."""
    iterates = np.empty((losses.rounds, losses.dim))
    offsets, features = losses.part.offsets, losses.features
    for t in range(losses.rounds):
        x = iterates[t] = learner.predict()
        quadratic_term = features[t] * (features[t] @ x) if features.size else losses.hessian @ x
        learner.update(quadratic_term + offsets[t])
    return iterates

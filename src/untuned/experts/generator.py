"""Random numbers for parts, from a generator whose state is one 64-bit word."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import as_count
from untuned.core.parts import part

# The constants of Steele, Lea and Flood's SplitMix64.
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER, _SECOND_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@part
class SplitMix64(NamedTuple):
    """Sampling changes only scratch: `play` calls `rewind` and samples, and `learn` commits."""

    word: NDArray[np.uint64]
    word_scratch: NDArray[np.uint64]

    @staticmethod
    def create(seed: int, stream_id: int) -> SplitMix64:
        """Return a generator. Different values of `purpose` give independent streams."""
        sequence = np.random.SeedSequence([as_count(seed, "seed", minimum=0), stream_id])
        word = sequence.generate_state(1, np.uint64).astype(np.uint64)
        return SplitMix64(word, word.copy())

    def rollback(self) -> None:
        self.word_scratch[0] = self.word[0]

    def commit(self) -> None:
        self.word[0] = self.word_scratch[0]

    def sample_uniform(self) -> float:
        """Sample uniformly from the open interval (0, 1)."""
        bits = self.word_scratch[0] = self.word_scratch[0] + _INCREMENT
        bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MULTIPLIER
        bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MULTIPLIER
        bits ^= bits >> np.uint64(31)
        return (float(bits >> np.uint64(12)) + 0.5) * 2.0**-52

    def sample_rademacher_sum(self, sign_count: int) -> int:
        """Sample the sum of `sign_count` Rademacher variables, in constant expected time.

        The number of positive signs is binomial, sampled exactly by Stadlober's ratio of uniforms.
        """
        mode = sign_count // 2
        log_mode_factorials = math.lgamma(mode + 1) + math.lgamma(sign_count - mode + 1)
        width = math.sqrt((2 * sign_count + 4) / math.e) + 3 - math.sqrt(12 / math.e)
        while True:
            u = self.sample_uniform()
            candidate = (sign_count + 1) / 2 + width * (self.sample_uniform() - 0.5) / u
            if 0 <= candidate < sign_count + 1:
                positive_count = int(candidate)
                log_ratio = (
                    log_mode_factorials
                    - math.lgamma(positive_count + 1)
                    - math.lgamma(sign_count - positive_count + 1)
                )
                if 2 * math.log(u) <= log_ratio:
                    return 2 * positive_count - sign_count

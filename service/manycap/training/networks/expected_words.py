"""Guesses which tokens a photo's captions hold. The engine ranks captions with it."""

from torch import Tensor, nn

from manycap.engine.feature_cache import FEATURE_WIDTH
from manycap.training.networks.layers import Sizes


class ExpectedWords(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.hidden = nn.Linear(FEATURE_WIDTH, 4 * sizes.width)
        self.narrow = nn.Linear(4 * sizes.width, sizes.width)
        self.tokens = nn.Linear(sizes.width, sizes.vocabulary)
        self.dropout = nn.Dropout(2.5 * sizes.dropout)
        nn.init.constant_(self.tokens.bias, -7)  # Most tokens are in very few captions.

    def forward(self, summaries: Tensor) -> Tensor:
        """Logits, [photo, token]."""
        hidden = self.hidden(self.dropout(summaries * FEATURE_WIDTH**0.5)).relu()
        return self.tokens(self.narrow(self.dropout(hidden)))

"""`Scorer`: the interface of a saved model at prediction time."""

from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from torch import Tensor


class Scorer(Protocol):
    """Maps new documents to logits. A document's logits do not depend on the rest of its batch."""

    def extract_features(self, documents: pa.RecordBatch) -> Any:
        """Tokenize the `text` column, and `name` if present. Several threads may call this."""

    def find_rows_with_features(self, features: Any) -> NDArray[np.bool_]:
        """Return a mask of the documents with a known feature. The others get the class prior."""

    def compute_logits(self, features: Any) -> Tensor:
        """Return (documents, classes) logits. Calls are serialized, and run without gradients."""

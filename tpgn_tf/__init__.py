"""Image captioning with visible grammar.

    import tpgn_tf

    model = tpgn_tf.load("flickr8k_tpgn")
    print(model.caption("photo.jpg").text)

The public API is the names in `__all__` here and in `tpgn_tf.layers`. Importing this package does
not import TensorFlow.
"""

import os
import pkgutil
from typing import TYPE_CHECKING

# In a checkout's root this folder shadows an installed copy, which alone holds `tpgn_tf.layers`.
__path__ = pkgutil.extend_path(__path__, __name__)

from tpgn_tf.caption import Caption
from tpgn_tf.errors import TpgnError

if TYPE_CHECKING:
    from tpgn_tf.pipeline import Pipeline

__all__ = ["Caption", "TpgnError", "load"]

DEFAULT_MODEL = "flickr8k_tpgn"


def load(
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    backbone_path: str | os.PathLike[str] | None = None,
) -> "Pipeline":
    """Opens a trained model.

    Args:
      model: A bundled model's name, or a run folder.
      backbone_path: A local copy of the backbone's weights, for a machine with no network.

    Raises:
      TpgnError: There is no such model, or it cannot be read.
    """
    from tpgn_tf import runtime

    runtime.start_tensorflow()
    from tpgn_tf.pipeline import Pipeline

    return Pipeline(model, backbone_path)

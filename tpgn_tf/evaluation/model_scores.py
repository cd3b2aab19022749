"""A trained model's captions and perplexities on one split of a prepared data set."""

from tpgn_tf import progress
from tpgn_tf.data.dataset import Dataset, Photo
from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.errors import TpgnError
from tpgn_tf.evaluation.likelihood import Likelihood
from tpgn_tf.models import storage


def run_model(
    name: str, dataset: Dataset, photos: list[Photo], options: dict[str, object]
) -> tuple[list[str] | None, dict[str, float]]:
    """Gives the captions, if the model makes any, and the scores of `Likelihood`.

    The references are encoded with the model's own vocabulary, whatever the data set's is.
    """
    model = storage.load(name)
    model.spec.require_features_of(dataset, name)
    examples = model.examples(dataset.features, photos)
    if not model.spec.captions_photos and not len(examples):
        raise TpgnError(f"{dataset.folder}: has no trees to score. Prepare it with `trees`.")
    likelihood = Likelihood(model, examples).scores() if len(examples) else {}
    if not model.spec.captions_photos:
        return None, likelihood
    progress.say(f"Captioning {len(photos):,} photos with {name}.")
    chosen = DecodingOptions.for_model(model.spec, **options)
    captions = Decoder(model).best(dataset.features_of(photos), chosen)
    return [caption.text for caption in captions], likelihood

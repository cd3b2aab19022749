import numpy as np
import pytest

from tpgn_tf.data.features.feature_store import FeatureStore, vector_key
from tpgn_tf.errors import TpgnError
from tpgn_tf.vision.backbone_spec import BackboneSpec

SPEC = BackboneSpec("tiny")
VECTORS = np.arange(12, dtype=np.float32).reshape(4, 3)
KEYS = list(map(vector_key, VECTORS))


def test_each_key_is_stored_once(tmp_path):
    FeatureStore(tmp_path, SPEC).append(KEYS[:2], VECTORS[:2])
    FeatureStore(tmp_path, SPEC).append(KEYS + KEYS, [*VECTORS, *VECTORS])
    store = FeatureStore(tmp_path, SPEC)
    assert store.rows == {key: row for row, key in enumerate(KEYS)}
    np.testing.assert_array_equal(store.matrix(), VECTORS)


@pytest.mark.parametrize(
    ("name", "size", "kept"),
    [("features.keys", 41 + 9, 1), ("features.keys", 0, 0), ("features.f32", 2 * 12 + 5, 2)],
)
def test_whatever_a_crash_leaves_can_be_continued(tmp_path, name, size, kept):
    FeatureStore(tmp_path, SPEC).append(KEYS[:3], VECTORS[:3])
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:size])
    assert len(FeatureStore(tmp_path, SPEC).rows) == kept
    FeatureStore(tmp_path, SPEC).append(KEYS[::-1], VECTORS[::-1])
    store = FeatureStore(tmp_path, SPEC)
    np.testing.assert_array_equal(store.matrix()[[store.rows[key] for key in KEYS]], VECTORS)


def test_features_of_another_kind_are_refused(tmp_path):
    FeatureStore(tmp_path, SPEC).append(KEYS[:1], VECTORS[:1])
    with pytest.raises(TpgnError, match=r"from tiny .* not other"):
        FeatureStore(tmp_path, BackboneSpec("other"))
    with pytest.raises(TpgnError, match="features of 3 values"):
        FeatureStore(tmp_path, SPEC).append(KEYS[1:2], [np.zeros(5)])

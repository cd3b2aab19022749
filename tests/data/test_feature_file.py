import pickle

import h5py
import numpy as np
import pytest
import safetensors.numpy

from tpgn_tf.data.features.feature_file import open_features
from tpgn_tf.errors import TpgnError

VECTORS = {"a.jpg": np.array([1.0, 2, 3]), "sub/b.jpg": np.array([4.0, 5, 6])}
MATRIX = np.stack(list(VECTORS.values()))


def read(path):
    with open_features(path) as file:
        return {name: file.read(name).tolist() for name in file.names}


def save_npz(path, arrays):
    with path.open("wb") as file:
        np.savez_compressed(file, **arrays)


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def save_safetensors(path, arrays):
    safetensors.numpy.save_file(arrays, path)


def save_folder(path, arrays):
    (path / "sub").mkdir(parents=True)
    for name, array in arrays.items():
        np.save(path / f"{name}.npy", array)


@pytest.mark.parametrize(
    ("save", "arrays"),
    [
        *((save, VECTORS) for save in (save_npz, save_hdf5, save_safetensors, save_folder)),
        (save_npz, {name: vector[None].astype(np.float16) for name, vector in VECTORS.items()}),
        (save_npz, {"names": list(VECTORS), "features": MATRIX}),
        (save_hdf5, {"filenames": list(VECTORS), "pool5": MATRIX}),
    ],
)
def test_every_form_gives_the_same_vectors(tmp_path, save, arrays):
    save(tmp_path / "features", arrays)
    assert read(tmp_path / "features") == {"a.jpg": [1, 2, 3], "sub/b.jpg": [4, 5, 6]}


def test_one_of_several_matrices_must_be_chosen(tmp_path):
    save_npz(path := tmp_path / "f.npz", {"names": list(VECTORS), "up": MATRIX, "down": -MATRIX})
    with pytest.raises(TpgnError, match=r"holds up, down.*f\.npz/up"):
        read(path)
    assert read(path / "down")["a.jpg"] == [-1, -2, -3]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({}, "holds no features"),
        ({"a.jpg": np.zeros((7, 7, 4))}, r"a.jpg holds float64 of shape \(7, 7, 4\)"),
        ({"a.jpg": np.zeros(3), "b.jpg": np.zeros(4)}, "b.jpg has 4 values"),
        ({"a.jpg": np.array([{}])}, "cannot read a.jpg"),
        ({"names": ["a.jpg"], "features": MATRIX}, "1 names for the 2 rows"),
        ({"names": ["a.jpg", "a.jpg"], "features": MATRIX}, "two different rows for a.jpg"),
    ],
)
def test_faulty_arrays_are_named(tmp_path, arrays, message):
    save_npz(tmp_path / "f.npz", arrays)
    with pytest.raises(TpgnError, match=message):
        read(tmp_path / "f.npz")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps(VECTORS), "pickle is never loaded"),
        (b"PK\x03\x04 and no more", "cannot be read"),
        (b"\x89HDF and no more", "cannot be read"),
        (b"12345678{ and no more", "cannot be read"),
        (b"\x93NUMPY", "without the photos' names"),
    ],
    ids=range(5),
)
def test_other_files_are_refused(tmp_path, content, message):
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(TpgnError, match=message):
        read(tmp_path / "f")

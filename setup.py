"""Installs the four top-level folders as the one package `tpgn_tf`."""

from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="tpgn-tf",
    version="1.0.0",
    description="Image captioning with visible grammar: TPGN and R-RNN in TensorFlow and Keras",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=[
        *find_packages(include=["tpgn_tf", "tpgn_tf.*"]),
        "tpgn_tf.experiments",
        "tpgn_tf.layers",
        "tpgn_tf.saved_models",
    ],
    package_dir={
        "tpgn_tf": "tpgn_tf",
        "tpgn_tf.experiments": "experiments",
        "tpgn_tf.layers": "layers",
        "tpgn_tf.saved_models": "saved_models",
    },
    package_data={
        "": ["py.typed", "templates/*", "static/*"],
        "tpgn_tf.experiments": ["presets/*.flags", "studies/*.toml"],
        "tpgn_tf.saved_models": ["*/model.npz", "*/README.md"],
    },
    install_requires=[
        "absl-py>=2.1",
        "charset-normalizer>=3.3",
        "filelock>=3.13",
        "huggingface-hub>=0.26",
        "jinja2>=3.1",
        "keras>=3.12,<4",
        "matplotlib>=3.8",
        "numpy>=1.26",
        "packaging>=23",
        "pillow>=11",
        "pycocoevalcap==1.2",
        "pycocotools>=2.0.8",
        "regex>=2024.4",
        "requests>=2.32",
        "safetensors>=0.4",
        "scikit-learn>=1.5",
        "scipy>=1.12",
        "tensorboard>=2.20",
        "tensorflow>=2.20",
        "tensorflow-hub>=0.16",
        "tqdm>=4.66",
    ],
    extras_require={
        "heic": ["pillow-heif"],
        "parse": ["bllipparser"],
        "test": ["hypothesis", "mypy", "pillow-heif", "pytest", "ruff"],
    },
    entry_points={"console_scripts": ["tpgn = tpgn_tf.experiments.dispatcher:main"]},
)

"""Installs the four top-level folders as the one package `tpgn_tf`."""

import os
from pathlib import Path

from setuptools import find_packages, setup

# TPGN_ONLY=captcha installs what the CAPTCHA's server needs, and TPGN_ONLY=litert what runs a
# LiteRT export. Neither has TensorFlow or the bundled models.
ONLY = os.environ.get("TPGN_ONLY", "")

FOR_ALL = [
    "absl-py>=2.1",
    "chardet>=7",
    "filelock>=3.25",
    "flask>=3.1",
    "numpy>=1.26",
    "pillow>=11.3",  # Its wheels read AVIF.
    "regex>=2024.4.16",
    "tqdm>=4.66",
    "waitress>=3.0.1",
]
FOR_THE_CAPTCHA = [
    "prometheus-client>=0.20",
    "pycocoevalcap==1.2",
    "pystemmer>=2.2.0.3",
    "rapidfuzz>=3.9",
    "redis>=6",  # Earlier ones check no host name on rediss://.
    "scipy>=1.12",
]
FOR_LITERT = [
    "ai-edge-litert>=2.4",
    "h5py>=3.11",
    "jinja2>=3.1.2",
    'psutil>=6; sys_platform == "win32"',
    "requests>=2.32.2",
    "safetensors>=0.4",
    "textblob>=0.19",
    "urllib3>=2",
    "wcwidth>=0.2.13",
]
FOR_THE_MODELS = [
    "huggingface-hub>=0.26",
    "keras>=3.12,<4",
    "matplotlib>=3.9",
    "packaging>=23",
    "pycocotools>=2.0.8",
    "scikit-learn>=1.5",
    "sentencepiece>=0.2",
    "tensorboard>=2.21",  # 2.20 needs pkg_resources, which setuptools no longer has.
    "tensorflow>=2.21",
    "tensorflow-hub>=0.16.1",
    "tensorflow-serving-api>=2.19",
]
REQUIREMENTS = {
    "": FOR_THE_CAPTCHA + FOR_LITERT + FOR_THE_MODELS,
    "captcha": FOR_THE_CAPTCHA,
    "litert": FOR_LITERT,
}
if ONLY not in REQUIREMENTS:
    raise SystemExit(f"TPGN_ONLY is {ONLY!r}. It must be captcha or litert, or be left unset.")

setup(
    name="tpgn-tf",
    version=f"1.0.0+{ONLY}" if ONLY else "1.0.0",
    description="Image captioning with visible grammar: TPGN and R-RNN in TensorFlow and Keras",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=[
        *find_packages(include=["tpgn_tf", "tpgn_tf.*"]),
        "tpgn_tf.experiments",
        "tpgn_tf.experiments.reproduction",
        "tpgn_tf.experiments.benchmarks",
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
        "tpgn_tf.experiments": ["presets/*.flags"],
        "tpgn_tf.saved_models": [] if ONLY else ["*/model.npz", "*/README.md", "nouns/*"],
    },
    install_requires=FOR_ALL + REQUIREMENTS[ONLY],
    extras_require={
        "gpu": ['tensorflow[and-cuda]>=2.21; sys_platform == "linux"'],
        "heic": ["pillow-heif"],
        "parse": ["bllipparser", "nltk"],
        "test": [
            "django-recaptcha>=4",
            "flask-wtf>=1.2",
            "hypothesis",
            "ipykernel",
            "mypy",
            "nbclient",
            "nbformat",
            "pillow-heif",
            "playwright>=1.45",
            "psutil>=6",
            "pytest",
            "pytest-xdist",
            "setuptools>=70.1",
            "ruff",
            "trustme",
            "types-requests",
        ],
    },
    entry_points={"console_scripts": ["tpgn = tpgn_tf.experiments.dispatcher:main"]},
)

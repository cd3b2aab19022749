"""Trains a captioner, and keeps its best epoch as RUN/model.npz.

    tpgn train --data_dir=DIR --run_dir=RUN [--preset=NAME] [--init_from=RUN]

Running it again on the same folder resumes. `tensorboard --logdir=RUN` shows its progress.
"""

from absl import flags

from tpgn_tf.decoding.options import MAX_BEAM_SIZE, MAX_LENGTH
from tpgn_tf.experiments import command, training_flags
from tpgn_tf.experiments.training_flags import choice, setting
from tpgn_tf.models.spec import CAPTIONERS
from tpgn_tf.training.config import BASELINES, CANDIDATES, IMAGE_STARTS, OBJECTIVES

choice("architecture", CAPTIONERS, "TPGN or its baseline; R-RNN or one of its three baselines.")
flags.DEFINE_bool("use_image", True, "--nouse_image trains a language model that sees no photo.")
setting("units", "The memory of a cnn_lstm. For rnn, rrnn_g and rrnn the default is 100.", 1, 8192)
setting("image_dropout", "Dropout on the photo's features.", 0, 0.99)
choice("image_start", IMAGE_STARTS, "TPGN: regression fits Eq. 10 to the z of --init_from.")
choice("objective", OBJECTIVES, "self_critical raises the CIDEr-D of the run in --init_from.")
setting("samples", "self_critical: captions drawn for each photo.", 2, 64)
choice("candidates", CANDIDATES, "self_critical: draw them at random, or take a whole beam.")
choice("baseline", BASELINES, "self_critical: what a sample must beat, the others or greedy's.")
choice("select_by", ("cider", "loss"), "What picks the best epoch; loss if no photo is captioned.")
setting("beam_size", "The model's default beam, which validation uses too.", 1, MAX_BEAM_SIZE)
setting("length_penalty", "Its default length penalty; see `tpgn caption --help`.", -5, 5)
setting("max_length", "Its default limit on the words of a caption.", 1, MAX_LENGTH)


def main(_: list[str]) -> None:
    training_flags.run()


if __name__ == "__main__":
    command.run(main)

"""Converts a captioner, and writes its folder."""

import dataclasses
from pathlib import Path
from typing import Any

from tpgn_tf.decoding.decoder import Decoder
from tpgn_tf.decoding.options import DecodingOptions
from tpgn_tf.io import progress
from tpgn_tf.litert import folder
from tpgn_tf.litert.signatures import signatures
from tpgn_tf.vision.backbone import Backbone
from tpgn_tf.vision.litert_conversion import convert, convert_backbone


def write_export(
    decoder: Decoder,
    options: DecodingOptions,
    backbone: Backbone | None,
    weights: str,
    path: Path,
    overwrite: bool,
) -> None:
    """`weights` is "int8" or "float16". With no backbone, the export takes features."""
    folder.require_free(path, overwrite)
    progress.say("Converting the decoder.")
    # From float16, LiteRT would unpack a copy of the weights for every search in the graph.
    own = None if weights == "float16" else weights
    graphs = {folder.DECODER_FILE: convert(signatures(decoder, options), own, "The captioner")}
    if backbone:
        progress.say("Converting the backbone.")
        graphs[folder.BACKBONE_FILE] = convert_backbone(backbone, weights)
    folder.write(path, {"weights": weights, **_description(decoder, options)}, graphs, overwrite)


def _description(decoder: Decoder, options: DecodingOptions) -> dict[str, Any]:
    """What `LiteRTDecoder` needs beside the graph."""
    spec, nouns = decoder.spec, decoder.open_nouns
    return {
        "backbones": list(map(dataclasses.asdict, decoder.model.backbones)),
        "feature_width": spec.feature_width,
        "options": options.to_json() | {"processors": []},
        "steps": decoder.max_actions(options.max_length),
        "tokens": decoder.tokens,
        "vocabulary_size": len(spec.vocabulary),
        "pattern_tags": decoder.pattern_tags,
        "roles": decoder.roles and dataclasses.asdict(decoder.roles),
        "rules": spec.grammar and spec.grammar.rules,
        "expansions": spec.grammar and spec.grammar.expansions,
        "nouns": nouns and {"tags": nouns.tags, "forms": nouns.forms, "stand_ins": nouns.stand_ins},
    }

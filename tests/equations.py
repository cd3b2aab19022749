"""The papers' equations in plain NumPy, for one example at a time, in the papers' own shapes."""

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit as sigmoid
from scipy.special import log_softmax


def arrays(layer):
    return {weight.name: np.float64(weight.numpy()) for weight in layer.weights}


def _gate(matrix, gate):
    """Gate number `gate`, of f, i, o and g, from a fused kernel or bias."""
    return np.split(matrix, 4, axis=-1)[gate]


def _lstm(before, c):
    f, i, o = (sigmoid(before(gate)) for gate in range(3))
    c = f * c + i * np.tanh(before(3))
    return o * np.tanh(c), c


def eq_4_to_9(w, p, e, s, c):
    """Ŝ and c are d×d."""
    d = len(p)

    def before(gate):
        big_w, big_d = (_gate(w[name], gate).reshape(-1, d, d) for name in "WD")
        big_u = _gate(w["U"], gate).reshape(d, d, d, d)
        terms = np.einsum("kij,k->ij", big_w, p) - np.einsum("kij,k->ij", big_d, e)
        return terms + np.einsum("klij,kl->ij", big_u, s) + _gate(w["bias"], gate).reshape(d, d)

    return _lstm(before, c)


def eq_11_to_16(w, s, e, p, c):
    def before(gate):
        terms = s @ w["w"][:, gate] - _gate(w["D"], gate).T @ e + _gate(w["U"], gate).T @ p
        return terms + _gate(w["bias"], gate)

    return _lstm(before, c)


def eq_17(s, u):
    return block_diag(*[s] * len(s)) @ u


def eq_18(w, p):
    return np.tanh(w["Wu"].T @ p + w["bu"])


def eq_19(w, f):
    """Log-probabilities."""
    return log_softmax(np.exp(w.get("log_gain", 0)) * w["table"] @ f + w["bias"])


def eq_10(w, v):
    return w["kernel"].T @ ((v - w["mean"]) / w["scale"]) + w["bias"]


def tpgn_cell(cell, s, embeddings):
    """Yields u and f for each embedding, from Ŝ_0."""
    big, small, d = arrays(cell.sentence_cell), arrays(cell.unbinding_cell), cell.d
    s, c1, p, c2 = s.reshape(d, d), np.zeros((d, d)), np.zeros(d), np.zeros(d)
    for e in embeddings:
        (s, c1), (p, c2) = eq_4_to_9(big, p, e, s, c1), eq_11_to_16(small, s, e, p, c2)
        u = eq_18(small, p)
        yield u, eq_17(s, u)


def tpgn(model, v, words):
    """For each word: the u that it comes from, and the log-probabilities at its place."""
    decoder = model.decoder
    embeddings = decoder.embeddings.numpy()[[1, *words[:-1]]]
    steps = list(tpgn_cell(decoder.rnn.cell, eq_10(arrays(model.image), v), embeddings))
    return [u for u, _ in steps], np.array(
        [eq_19(arrays(decoder.deembedding), f) for _, f in steps]
    )


def _read(model, word, s, v):
    """R-RNN's Eq. 2 and 6."""
    w = arrays(model.word_memory)
    photo = eq_10(arrays(model.image), v) if model.image else 0
    return sigmoid(w["embeddings"][word] + w["kernel"].T @ s + w["bias"] + photo)


def vanilla_rnn(model, v, words):
    """-log P of each word, by Eq. 2-3."""
    out, h, costs = arrays(model.word_logits), np.zeros(model.spec.config.units), []
    for previous, word in zip([1, *words], words, strict=False):
        h = _read(model, previous, h, v)
        costs.append(-log_softmax(out["kernel"].T @ h + out["bias"])[word])
    return costs


def rrnn(model, v, tree):
    """-log P of each rule and of each word, by Eq. 4-7, in one recursive pre-order walk."""
    grammar, units = model.grammar, model.spec.config.units
    g, r, w = (arrays(x) for x in (model.grammar_memory, model.rule_logits, model.word_logits))
    photo = eq_10(arrays(model.rule_image), v) if model.rule_image else 0
    rules, words = [], []

    def visit(node, parent, s):
        h = sigmoid(
            g["embeddings"][grammar.tag_id(node.label)] + g["kernel"].T @ parent + g["bias"]
        )
        logits = r["kernel"][:units].T @ h + r["bias"] + photo
        if model.spec.config.architecture == "rrnn":
            logits = logits + r["kernel"][units:].T @ s
        expansion = grammar.expansion_id(
            (node.label, tuple(child.label for child in node.children))
        )
        rules.append(-log_softmax(logits)[expansion])
        if node.word is not None:
            [word] = model.spec.vocabulary.encode([node.word])
            logits = w["kernel"][:units].T @ h + w["kernel"][units:].T @ s + w["bias"]
            words.append(-log_softmax(logits)[word])
            return _read(model, word, s, v)
        for child in node.children:
            s = visit(child, h, s)
        return s

    visit(tree, np.zeros(units), _read(model, 1, np.zeros(units), v))
    return rules, words

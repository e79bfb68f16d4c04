"""What training adds to its data: captions, imagined topics and restored features."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from manycap.engine.bundle import Bundle
from manycap.engine.feature_cache import read_features, write_features
from manycap.engine.hub import SWIN_T, backbone_weights
from manycap.settings import Settings
from manycap.training import borrowing, imagining, restoration, self_teaching
from manycap.training.batches import training_batches
from manycap.training.corpus import Corpus, Subject
from manycap.training.features import cached_features, gists_of
from manycap.training.heads import bundled_network
from manycap.training.recipes import Stage
from manycap.training.reward import Reward

TEXTS = (
    ("a cat lies on a rug", "a striped cat rests"),
    ("a motorcycle parked in a garage", "a red motorcycle"),
    ("a zebra grazes", "a zebra in a field"),
)


@pytest.fixture(scope="module")
def vocabulary(model):
    return model.heads["epspa"].vocabulary


@pytest.fixture(scope="module")
def texts(vocabulary):
    return [Subject([vocabulary.encode(text.split()) for text in pair], None) for pair in TEXTS]


def test_a_photo_borrows_by_what_it_shows_and_what_its_caption_says(
    vocabulary, texts, features, tmp_path, monkeypatch
):
    given = [("cat", "a photo"), ("motorcycle", "a photo"), ("rocket", "a zebra grazes")]
    photos = [Subject([vocabulary.encode(text.split())], tmp_path / name) for name, text in given]
    for photo in photos:
        write_features(photo.features, features[photo.features.name])
    corpus = Corpus(vocabulary, photos, [], texts)
    expected_words = bundled_network("epspa", Bundle(Settings().models)).expected_words

    assert borrowing.with_borrowed(corpus, expected_words, 1) == corpus  # too few lenders
    monkeypatch.setattr(borrowing, "_FEWEST_LENDERS", 3)
    richer = borrowing.with_borrowed(corpus, expected_words, 1).training
    assert [one.borrowed for one in richer] == [one.captions for one in texts]
    assert [one.captions for one in richer] == [one.captions for one in photos]
    assert expected_words.training


def test_all_borrowed_captions_together_are_worth_two_of_a_photos_own():
    photo = Subject([[1, 2, 2]], None, borrowed=[[2], [2, 3], [4], [4]])
    assert photo.token_shares(5) == pytest.approx([0, 1 / 3, 2 / 3, 1 / 6, 1 / 3])


def test_borrowed_captions_join_the_reward(vocabulary, texts):
    own, (cat, _, zebra) = [vocabulary.encode(["an", "animal"])], texts
    photo, samples = Subject(own, None, borrowed=cat.captions), [zebra.captions[0], cat.captions[0]]
    reward = Reward(texts, vocabulary.decode)
    parts = [reward(Subject(captions, None), samples) for captions in (own, cat.captions)]
    assert reward(photo, samples) == pytest.approx(parts[0] / 3 + parts[1] * 2 / 3)


def test_a_head_teaches_itself_the_captions_that_suit_the_references(
    vocabulary, features, tmp_path, monkeypatch
):
    write_features(file := tmp_path / "cat", features["cat"])
    network = bundled_network("epspa", Bundle(Settings().models))
    said = ["a close up of a cat looking at the camera", "a cat is sitting on a table"]
    references = [[vocabulary.encode(text.split())] for text in said]
    photos = [Subject(one, file, borrowed=one) for one in references]
    corpus = Corpus(vocabulary, photos + [Subject([[token]], file) for token in (1, 2, 3)], [], [])

    def taught(network):
        return self_teaching.self_taught(network, corpus, 2, tmp_path / "taught.json").training

    assert taught(network) == corpus.training  # too few
    monkeypatch.setattr(self_teaching, "_FEWEST_PHOTOS", 2)
    first = taught(network)
    assert taught(None) == first
    assert all(len(one.captions) == 2 for one in first)
    best = [next(one for one in first if one.borrowed == own).captions[0] for own in references]
    assert all("cat" in vocabulary.decode(caption) for caption in best)
    reward = Reward(corpus.training, vocabulary.decode)
    assert [reward(photo, best).argmax() for photo in photos] == [0, 1]


def test_a_text_gets_the_topics_of_photos_with_like_captions(
    vocabulary, texts, features, tmp_path, monkeypatch
):
    photos = [
        Subject(text.captions, tmp_path / name)
        for text, name in zip(texts, ("cat", "motorcycle"), strict=False)
    ]
    for photo in photos:
        write_features(photo.features, features[photo.features.name])
    corpus = Corpus(vocabulary, photos * 20, [], texts[1::-1])
    network = bundled_network("epspa", Bundle(Settings().models))

    assert imagining.with_imagined(corpus, network.expected_words) == corpus  # too few photos
    monkeypatch.setattr(imagining, "_FEWEST_PHOTOS", 2)
    corpus = imagining.with_imagined(corpus, network.expected_words)
    assert network.expected_words.training
    real = network.eval().expected_words.topics(gists_of(photo.features for photo in photos))
    batch = training_batches(corpus, Stage("words", 0, 1, batch=32, text_share=1, min_steps=1))[0]
    assert not len(batch.cues)
    assert torch.equal(torch.cdist(batch.topics, real).argmin(1), 41 - batch.subjects[16:])
    assert len(batch.topics.unique(dim=0)) > len(corpus.texts)  # Each draw has its own error.
    assert batch.regions(network).shape == (32, 20, 256)


def test_a_restored_thumbnail_is_nearer_its_original(vocabulary, photos, tmp_path, monkeypatch):
    settings, weights = Settings(cache=tmp_path), backbone_weights(SWIN_T, Settings().cache)
    shutil.copytree(weights.parent, tmp_path / weights.parent.relative_to(Settings().cache))

    def saved(subject, inset, side, quality):
        image = Image.open(photos[subject]).convert("RGB")
        image = image.crop((inset, 0, image.width, image.height - inset))
        image.thumbnail((side, side))
        image.save(file := tmp_path / f"{subject}-{inset}-{side}-{quality}.jpg", quality=quality)
        return file

    subjects = ("coffee", "motorcycle", "astronaut", "rocket")
    originals = [saved(subject, inset, 1000, 98) for subject in subjects for inset in (0, 20, 40)]
    files = [saved("cat", 0, 320, 75), *(saved(subject, 10, 320, 75) for subject in subjects)]
    files += [saved("cat", 0, 224, 95), *originals]
    pairs = zip(cached_features(files, settings), files, strict=True)
    corpus = Corpus(vocabulary, [Subject([[1]], *pair) for pair in pairs], [], [])

    assert restoration.restored(corpus, tmp_path / "restored", settings) == corpus  # too few
    monkeypatch.setattr(restoration, "_FEWEST_ORIGINALS", len(originals))
    after = restoration.restored(corpus, tmp_path / "restored", settings).training
    changed = [at for at, one in enumerate(after) if one != corpus.training[at]]
    assert changed == [1, 2, 3, 4]  # The first of every ten stays as it was saved.
    truths = cached_features([saved(subject, 10, 1000, 98) for subject in subjects], settings)
    for at, truth in zip(changed, truths, strict=True):
        before, now = (
            np.linalg.norm(read_features(one[at].features) - read_features(truth).astype(float))
            for one in (corpus.training, after)
        )
        assert now < before

"""Lexicon files as people save them, and random lexicons."""

import numpy as np
import pytest

from htmtwin.data.lexicon import Alphabet, altered, paired_lexicon, read_lexicon, word_lengths
from htmtwin.errors import InputError

DIGITS = tuple("0123456789")
WORDS = ["01067", "9", "4471120"]


def spelt(tmp_path, content, names=DIGITS):
    path = tmp_path / "my wörds.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [Alphabet(names).text(codes) for codes in read_lexicon(path, names)]


@pytest.mark.parametrize(
    "content",
    [
        "01067\n9\n4471120",
        "\ufeff01067\r\n9\r\n4471120\r\n",
        "01067\r9\r4471120\r",
        "01067\n9\n4471120\n".encode("utf-16"),
        "\n  01067 \n\n9\t\n4471120\n\n",
        "Postal codes, 2024\n\ncode\n01067\n9\n4471120\n",
        "# mine\n01067\n# more, 2\n9\n4471120\n",
        '"01067"\n"9"\n"4471120"\n',
        "code;;\n01067;;\n9;;\n;;\n4471120;;\n",
        ",01067\n,9\n,4471120\n",
        "0 1 0 6 7\n9\n4 4 7 1 1 2 0\n",
        "0,1,0,6,7,,\n9,,,,,,\n4,4,7,1,1,2,0\n",
        "code,town\n01067,Dresden Altstadt\n9,Ulm\n4471120,\n",
        "Postal codes, 2024\n01067\n9\n4471120\n",
        "Codes,2024\n\ntown,code\nDresden,01067\nUlm,9\nBonn,4471120\n",
        "1,Dresden,01067\n2,Ulm,9\n3,Bonn,4471120\n",
        "0;01067\n1;9\n2;4471120\n",
        "id,code\n17,01067\n4,9\n230,4471120\n",
        "code,count\n01067,52\n9,7\n4471120,3\nCelkem,62\n",
        "Rank\tNummer\tFrequency\n1\t01067\t52\n2\t9\t7\n2\t4471120\t7\n",
        "PLZ;Ort;Einwohner\n01067;Dresden;556000\n9;Ulm;126000\n4471120;Bonn;330000\n",
        '"town","zip_code"\n"1","Dresden","01067"\n"2","Ulm","9"\n"3","Bonn","4471120"\n',
        ",0\n0,01067\n1,9\n2,4471120\n",
        "01067,Dresden,51.05\n9,Media,48.4\n4471120,Bonn,50.7\n",
        "01067\n9\n01067\n4471120\n",
        "۰۱۰۶۷\n۹\n۴۴۷۱۱۲۰\n",
    ],
)
def test_every_form_gives_the_same_words(content, tmp_path):
    assert spelt(tmp_path, content) == WORDS


@pytest.mark.parametrize(
    "content",
    [
        "word,count\nthe,52\ntotal,7\nword,3\n",
        "Wort;Anzahl\nthe;52\ntotal;7\nword;3\n",
        "1 the 52\n2 total 7\n3 word 3\n",
        "kind,Word\narticle,the\nnoun,total\nnoun,word\n",
        "id,town,code\n1,the,10115\n2,total,20095\n3,word,80331\n",
        "the\ntotal\nword\n",
    ],
)
def test_a_frequency_list_of_words(content, tmp_path):
    assert spelt(tmp_path, content, tuple("abcdefghijklmnopqrstuvwxyz")) == ["the", "total", "word"]


def test_a_row_is_no_total_because_its_one_number_happens_to_fit(tmp_path):
    assert spelt(tmp_path, "1,101\n2,200\n3,A33\n4,777\n", (*DIGITS, "A")) == ["101", "200", "A33", "777"]


def test_class_names_of_letters_and_of_words(tmp_path):
    assert spelt(tmp_path, "CAB\nbad\n", tuple("abcd")) == ["cab", "bad"]
    assert spelt(tmp_path, "Ab\nab\n", tuple("Aab")) == ["Ab", "ab"]
    assert spelt(tmp_path, "alef Beh\nbeh\n", ("alef", "beh")) == ["alef beh", "beh"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("12O45\n123\n", "line 1: 'O' in '12O45' is none of the model's classes"),
        ("123\nword\n", "line 2: 'w' in 'word'"),
        ("17,Berlin,10115\n4,Ulm,89073\n", r"which of column 1 \('17', …\) and column 3 \('10115', …\) holds"),
        ("a,b\n10115,52\n89073,7\n", "which of 'a' and 'b' holds the words"),
        ("state code,number\n11,10115\n12,20095\n", "which of 'state code' and 'number'"),
        ("1,Berlin\n2,Ulm\n3,Bonn\n", "it is unclear which"),
        ("code,count\nD-10115,52\n", "line 2: 'D' in"),
        ("10115,Berlin\n,Ulm\n53111,Bonn\n", "line 2: the word is missing"),
        ("1 2 O 4\n", "line 1: 'O' in"),
        ("123 456\n", "give one word a line"),
        ("123,456\n78,9\n", "unclear which .* give one word a line"),
        ("1.23457E+11\n", "line 1: '.' in"),
        ("1" * 33, "33 characters in a word is past the limit of 32"),
        ("", "has no word"),
        ("just a title\n", "has no word"),
    ],
)
def test_an_unclear_file_is_refused_by_line(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        spelt(tmp_path, content)


def test_the_random_lexicon_is_as_described():
    random = np.random.default_rng(0)
    lexicon = paired_lexicon(1000, 10, random)
    lengths = word_lengths(lexicon)
    assert len(np.unique(lexicon, axis=0)) == 1000
    assert set(lengths) == set(range(4, 11))
    two_away = ((lexicon[:, None] != lexicon).sum(axis=2) == 2) & (lengths[:, None] == lengths)
    assert two_away.any(axis=1).all()
    changed = altered(lexicon, 1, 10, random)
    assert ((changed != lexicon).sum(axis=1) == 1).all()
    assert (word_lengths(changed) == lengths).all()


def test_a_hunspell_dictionary_gives_the_words_that_the_classes_can_spell(tmp_path):
    names, path = "abcdeś", tmp_path / "xx_XX.DIC"
    entries = "6\r\n\ta comment\r\nAbba/MS\r\nbe po:verb\r\nśad/1,2\tst:sad\r\nab's\r\nabba\r\na\\/b\r\ndecade\r\n"
    path.write_bytes(entries.encode("iso8859-2"))
    path.with_suffix(".aff").write_text("# affixes\nSET ISO8859-2\n")
    assert [Alphabet(names).text(codes) for codes in read_lexicon(path, names, length=5)] == ["abba", "be", "śad"]
    path.with_suffix(".aff").unlink()
    path.write_text("\ufeff1\nde\u200ccade\n", encoding="utf-8")
    assert read_lexicon(path, names).tolist() == [[4, 5, 3, 1, 4, 5]]
    with pytest.raises(InputError, match="every word has a character that is none of the model's classes"):
        read_lexicon(path, "xy")
    path.write_text("\n".join(WORDS))
    assert len(read_lexicon(path, DIGITS)) == len(WORDS)


def test_a_question_mark_is_any_character_only_where_that_is_asked_for(tmp_path):
    (path := tmp_path / "codes.txt").write_text("10?15\n")
    assert read_lexicon(path, DIGITS, wildcard=True).tolist() == [[2, 1, 11, 2, 6]]
    assert read_lexicon(path, "015?", wildcard=True).tolist() == [[2, 1, 4, 2, 3]]
    with pytest.raises(InputError, match="none of the model's classes"):
        read_lexicon(path, DIGITS)
    path.write_text("10115\n?????\n")
    with pytest.raises(InputError, match="line 2: the word is only question marks"):
        read_lexicon(path, DIGITS, wildcard=True)

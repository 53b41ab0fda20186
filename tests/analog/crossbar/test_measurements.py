"""Tables of measurements as labs save them."""

import numpy as np
import pytest

from htmtwin.analog.crossbar.loading import load_device
from htmtwin.errors import InputError

PAIRS = [(2, 2.5), (2, 1.25), (2, 2), (50, 40), (50, 62.5), (50, 50)]
FRESH = [(0, *pair) for pair in PAIRS]
AGED = [(age, target, read * share) for age, share in ((3600, 1), (7200, 0.5)) for target, read in PAIRS]


def rows(template, table=FRESH):
    """n counts the rows; a, t and r are the age, target and reading; T and R are those in ohms."""
    lines = (
        template.format(n=n, a=a, h=a / 3600, t=t, r=r, T=1e6 / t, R=1e6 / r) for n, (a, t, r) in enumerate(table, 1)
    )
    return "".join(f"{line}\n" for line in lines)


def read(tmp_path, text, encoding="utf-8", **columns):
    (tmp_path / "wafer.CSV").write_bytes(text.encode(encoding))
    readings = load_device(tmp_path / "wafer.CSV", {f"columns.{key}": value for key, value in columns.items()}).readings
    return np.array(sorted(readings.tolist()))


def same(table):
    return pytest.approx(np.array(sorted(table)))


PLAIN = rows("{t},{r}")


@pytest.mark.parametrize(
    "text",
    [
        f"target_us,read_us\n{PLAIN}",
        f"Gtarget,Gread\n{PLAIN}",
        f"# target_us,read_us\n# by the probe station\n{PLAIN}# 2,9\n",
        "target (nS)  read (uS)\n" + rows("{t}000  {r}"),
        "# target read\n" + rows("{t} {r}"),
        f"Programmed (µS),Conductance (µS)\n{PLAIN}",
        f"Sweep,1,10\nCompliance,100,200\nTarget current,5\n\ntargetuS,measuredValue\n{PLAIN}",
        f"target,read\n{rows('{t},{r}', FRESH[:3])}target,read\n{rows('{t},{r}', FRESH[3:])}",
        "Target,Read\nnS,uS\n" + rows("{t}000,{r}"),
        "Target,Read\n" + rows("{t}000 nS,{r}µS"),
        "Wafer 3\r\n\r\nTarget (µS);Read (µS)\r\n" + rows("{t};{r}").replace(".", ",") + ";\r\n",
        "cell\tMeasured [S]\tTARGET [mS]\n" + rows("c{n}\t{r}e-6\t{t}E-03"),
        "G_target,G_read\n" + rows("{t}e-6,{r}e-6"),
        '"target_us","read_us"\n' + rows('"{n}",{t},{r}'),
        '"target_us" "read_us"\n' + rows('"dev{n}" {t} {r}'),
        ",target_us,read_us\n" + rows("{n},{t},{r}"),
        "target_us,read_us\n" + rows("{t},{r},ok"),
        "target (Ohm),nreads,read (Ω)\n" + rows("{T},{n},{R}") + "0,1,4000\n",
        "Rtarget,Rread\n" + rows('"{T:,.0f}","{R:,.1f}"'),
        "target_kohm,read_MΩ\n" + rows("{T}e-3,{R}e-6"),
        "G_target (uS),V_read (V),Iread,R_read (Ohm),G_read (uS),read std (uS)\n" + rows("{t},0.2,{n}e-6,1,{r},{n}"),
        "target_us,read_us,error_us,pulse width (ns)\n" + rows("{t},{r},{n},100"),
        "target,read 1,read 2,read 3\n2,2.5,1.25,2\n50,40,62.5,50\n",
        "Target (uS),D0,D1,D2,D3\n2,2.5,1.25,2,\n50,40,,62.5,50\n",
        "2 µS,50 µS\n2.5,40\n1.25,62.5\n2,50\n",
        f"target,read\n{PLAIN}Total,158.25\n",
        f"target,read\n{PLAIN}156,158.25\n26,26.38\n",
        "target,read\n2,2.5\n2,1.25\n2,2\n2 Ergebnis,5.75\n50,40\n50,62.5\n50,50\n50 Average,50.83\n",
        "device,target,read\n合计,156,158.25\n"
        + rows("d{n},{t},{r}")
        + "Среднее,26,26.375\nMax,50,62.5\nσ,26.29,27.73\n",
        "id,target,read\n1,2,2.5\n2,2,1.25\n3,2,2\nKeskiarvo,2,1.92\n4,50,40\n5,50,62.5\n6,50,50\nKeskiarvo,50,50.83\n",
        "device,target,read\n" + rows("d{n},{t},{r}", FRESH[:5]) + "reference,50,50\nMediaani,26,21.25\n",
    ],
)
def test_every_form_gives_the_same_readings(tmp_path, text):
    assert read(tmp_path, text) == same(FRESH)


@pytest.mark.parametrize(
    "text",
    [
        "age,target,read\n" + rows("{a},{t},{r}", AGED),
        "Device,Time (s),Target (uS),Read (uS)\n" + rows("D{n},{a},{t},{r}", AGED),
        "target_us,read_us,t_read_s\n" + rows("{t},{r},{a}", AGED),
        "hours,target,read\n" + rows("{h},{t},{r}", AGED),
        "Retention,target,read\nh,uS,uS\n" + rows("{h},{t},{r}", AGED),
        "elapsed,target,read\n" + rows("{h} h,{t},{r}", AGED),
        "timestamp,age_s,target,read\n" + rows('2024-05-0{h:.0f} 10:{n:02},"{a:,}",{t},{r}', AGED),
        "target,read_1h,read after 120 min\n" + "".join(f"{t},{r},{r / 2}\n" for t, r in PAIRS),
        "target,read_hour1,read_hour2\n" + "".join(f"{t},{r},{r / 2}\n" for t, r in PAIRS),
        "hours since write,target,read\n" + rows("{h},{t},{r}", AGED),
        "target (uS),3600 s,7200 s\n" + "".join(f"{t},{r},{r / 2}\n" for t, r in PAIRS),
    ],
)
def test_ages_are_kept_apart(tmp_path, text):
    assert read(tmp_path, text, "utf-16") == same(AGED)


@pytest.mark.parametrize("heading", ["Zeit (s)", "时间", "Dauer", "pulse (s)", "time", ""])
def test_a_column_that_could_be_a_time_is_asked_about_and_keys_answer(tmp_path, heading):
    text = f"{heading},target,read\n" + rows("{a},{t},{r}", AGED)
    with pytest.raises(InputError, match=r"could be the time since programming; name that column as columns\.age"):
        read(tmp_path, text)
    assert read(tmp_path, text, age=heading or 1, age_unit="s") == same(AGED)
    assert read(tmp_path, text, age="none") == same([(0, target, value) for _, target, value in AGED])


@pytest.mark.parametrize("names", [("0", "1"), ("fresh", "baked")])
def test_any_column_that_shows_a_drift_is_asked_about(tmp_path, names):
    noise = np.random.default_rng(0).normal(1, 0.05, (2, 2, 30))

    def table(share):
        reads = noise * [[2], [50]] * [[[1]], [[share]]]
        lines = (f"{names[at[0]]},{(2, 50)[at[1]]},{value}\n" for at, value in np.ndenumerate(reads))
        return "Tag,target,read\n" + "".join(lines)

    assert len(read(tmp_path, table(1))) == 120
    with pytest.raises(InputError, match="'Tag' could be the time"):
        read(tmp_path, table(0.7))


def test_a_device_file_chooses_the_columns_and_says_what_was_understood(tmp_path, capsys):
    (tmp_path / "log.tsv").write_text("addr\trf\trlo\n" + rows("{n}\t{R}\t{T}"))
    with pytest.raises(InputError, match=r"which of 'addr', 'rf', 'rlo' are the target .* columns\.target"):
        load_device(tmp_path / "log.tsv")
    (tmp_path / "mine.yaml").write_text("measurements: log.tsv\ncolumns: {target: RLO, read: 2, unit: Ohm}\n")
    assert load_device(tmp_path / "mine.yaml").readings == pytest.approx(np.array(FRESH))
    assert "6 readings of 2 levels from 2 to 50 µS, without ages, in 'rlo', 'rf'" in capsys.readouterr().err


def test_a_reading_a_little_below_zero_is_zero(tmp_path):
    assert read(tmp_path, f"target,read\n{PLAIN}2,-0.3\n") == same([*FRESH, (0, 2, 0)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN, r"unclear which of column 1 \('2', …\)"),
        ("target,read\n", "has no readings"),
        (f"target_level,read (G0)\n{PLAIN}", r"the unit of 'read \(G0\)' is unclear"),
        (f"target,read_pct\n{PLAIN}", "the unit of 'read_pct' is unclear"),
        ("target,read before,read again\n" + rows("{t},{r},{r}"), "unclear which of 'target', 'read before'"),
        ("target_us,read_us,G_24h\n" + rows("{t},{r},{r}"), "unclear which of"),
        ("target_us,read_us,after_bake_us\n" + rows("{t},{r},{r}"), "'after_bake_us' could be the time"),
        (
            "target,read 1,read 2\n" + "2,2,1\n50,50,30\n" * 20,
            "'read 1', 'read 2' differ as if they were of different ages",
        ),
        ("target,read_0,read_3600\n" + rows("{t},{r},{r}"), "unclear which of"),
        ("target,read\n" + PLAIN.replace(".", ","), "line 2: there are more values than headings"),
        ("target,read\n2,n/a\n" + PLAIN, "line 2: the reading must be a number; got 'n/a'"),
        (f"target,read\n{PLAIN}After a day\n{PLAIN}", "line 8: the target must be a number"),
        (f"target,read\n{PLAIN}2,2 uA\n", "line 8: the unit must be"),
        (f"target,read\n{PLAIN}50,51000\n", "line 8: the reading is far above"),
        (f"target,read\n{PLAIN}50,-51\n", "line 8: the reading is far below zero"),
        ("target_us,read_us\n" + rows("{t},{r}e-6"), "far below the targets"),
        ("target,read\n2,2\n2,3\n", "at least two targets"),
        ("target,read\n2,2\n25,24\n50,51\n", "too few readings to give a spread"),
        ("time_s,target,read\n" + rows("{n},{t},{r}"), "at the age 1 s .* if 'time_s' is not the time"),
        ("date,target,read\n" + rows("2024-05-0{h:.0f},{t},{r}", AGED), "'date' could be the time"),
        ('age,target,read\n"86,400",2,2\n"86,400",50,50\n', "may be thousands"),
    ],
)
def test_doubtful_measurements_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_time_that_differs_on_every_row_is_asked_about_only_if_the_readings_drift_with_it(tmp_path):
    random = np.random.default_rng(0)
    targets, times = np.repeat([10, 20, 30], 40), random.uniform(1, 1e5, 120)

    def table(drift):
        reads = targets * (1 - drift * times / 1e5) + random.normal(0, 0.3, 120)
        return "target_us,read_us,q\n" + "".join(
            f"{a},{b},{c}\n" for a, b, c in zip(targets, reads, times, strict=True)
        )

    assert len(read(tmp_path, table(0))) == 120
    with pytest.raises(InputError, match="'q' could be the time since programming"):
        read(tmp_path, table(0.1))


def test_a_second_column_of_readings_is_not_left_out_unasked(tmp_path):
    text = "target_us,read_us,later_us\n10,10.1,7\n10,9.9,6\n30,30.2,20\n30,29.7,22\n"
    with pytest.raises(InputError, match=r"unclear which of .*later_us"):
        read(tmp_path, text)
    assert read(tmp_path, text, read="later_us")[:, 2].tolist() == [6, 7, 20, 22]

import msgspec
import pytest
import rules_page
from hypothesis import given
from hypothesis import strategies as st

from kernelgauge.base.errors import InputError
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.catalogue import describe_rules
from kernelgauge.mutate.mutations import Mutation, find_mutations, mutated_source
from kernelgauge.mutate.pairs import pair_mutations
from kernelgauge.mutate.rule import UserRule
from kernelgauge.mutate.user_rules import load_rules

KERNEL = "__global__ void k(const float* x, float* y, int n) {{ float a, b; int i, j; {} }}"
FILE = """format = 1

[[rule]]
id = "keep-first"
family = "semantic"
summary = "a maximum is its first operand, déjà vu"
match = "fmaxf($a, $b)"
replace = "$a"
"""


def saved(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "my règles.toml"
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_users_rule_is_listed_and_has_the_mutant_that_ours_would_make_too(tmp_path, encoding, newline):
    rules = load_rules(saved(tmp_path, FILE.replace("\n", newline), encoding))
    assert describe_rules(rules)[-1]["summary"].endswith("déjà vu")
    source = KERNEL.format("a = fmaxf(b, 0.f);")
    made = {mutated_source(source, each.edits): each for each in find_mutations(source, rules)}
    assert made[KERNEL.format("a = b;")].rule == "keep-first"
    assert "keep-first" not in {each.rule for each in find_mutations(source)}


@pytest.mark.parametrize(
    ("match", "replace", "on", "before", "after"),
    [
        ("f($a, $b)", "$a", "any", "a = 2 * my::f(a + b, /* c */ b);", ["a = 2 * (a + b);"]),
        ("f($a)", "$a * 2", "any", "a = b / f(a - b);", ["a = b / ((a - b) * 2);"]),
        ("f($a)", "-$a", "any", "a = f(-b);", ["a = -(-b);"]),
        ("f($a)", "$a[0]", "any", "a = f(&b);", ["a = (&b)[0];"]),
        ("$a * $a", "$a", "any", "a = (a-b) * (a - b); a = a * b;", ["a = a-b; a = a * b;"]),
        ("1 + $a", "$a", "floats", "a = b + 1.0f; i = j + 1;", ["a = b; i = j + 1;"]),
        ("$a < $b", "true", "indices", "f(a < b, i < j);", ["f(a < b, true);"]),
        ("$a += $b;", ";", "floats", "a += b; i += j;", ["; i += j;"]),
        ("if ($a) $b;", "$b;", "any", "if (i) { a = b; }", ["{ a = b; }"]),
        ("$a.x", "$a.y", "any", "i = threadIdx.x + blockIdx.z;", ["i = threadIdx.y + blockIdx.z;"]),
    ],
)
def test_a_pattern_matches_by_structure_and_keeps_precedence(match, replace, on, before, after):
    source, rule = KERNEL.format(before), UserRule("mine", "semantic", "", match, replace, on)
    made = [mutated_source(source, each.edits) for each in find_mutations(source, [rule]) if each.rule == "mine"]
    assert made == [KERNEL.format(each) for each in after]


def test_the_example_in_the_manual_works(tmp_path):
    rules = load_rules(saved(tmp_path, rules_page.EXAMPLE))
    assert "max-to-first" in {each.rule for each in find_mutations(KERNEL.format("a = fmaxf(a, b);"), rules)}


def test_a_users_rule_can_change_a_launch():
    source = "void f(int n) { int other = n * 2, blocks = n * 2; k<<<blocks, 1>>>(); }"
    rule = UserRule("mine", "boundary", "", "$a * 2", "$a", code="launch")
    made = [mutated_source(source, each.edits) for each in find_mutations(source, [rule]) if each.rule == "mine"]
    assert made == [source.replace("blocks = n * 2", "blocks = n")]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "", "Make `format = 1` its first line"),
        ("format = 1", "format = 2", "has format 2"),
        ("format = 1", "version = 2", "has format 2"),
        ("[[rule]]", "[[rules]]", "Did you mean `rule`"),
        ("[[rule]]", "[rule]", r"Start each with a line `\[\[rule]]`"),
        ('"$a"', "$a", "not TOML.*line 8"),
        ("replace", "replase", r"rule 1 \('keep-first'\): 'replase' is not a key. Did you mean `replace`"),
        ('family = "semantic"', "", "`family` is missing"),
        ('"semantic"', '"logic"', "Use one of arithmetic, indexing"),
        ('"$a"', "0", "`replace` is 0, which is not text"),
        ("keep-first", "drop-clamp", "taken by one of kernelgauge's"),
        ("keep-first", "Keep first", "small letters"),
        ("[[rule]]", FILE.partition("\n")[2] + "[[rule]]", "rule 2 .* taken by rule 1"),
        ("$b)", "$b", "`match` is not one C"),
        ("$b)", "$b); } void g() { f();", "`match` is not one C"),
        ('"$a"', '""', "`replace` is empty"),
        ('"$a"', '"$c"', r"uses \$c"),
        ('"$a"', '"$a;"', "End both in a semicolon"),
        ("fmaxf($a, $b)", "$a", "placeholder alone"),
        ("$b)", "$b" + " + 1" * 100 + ")", "over the limit"),
    ],
)
def test_a_bad_rules_file_is_refused_with_the_place_and_the_fix(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message) as refusal:
        load_rules(saved(tmp_path, FILE.replace(old, new)))
    assert "my règles.toml" in str(refusal.value)


SOURCE = KERNEL.format("for (int k = 0; k < n; ++k) { a += x[k * n + i] * b; b -= a / x[k + j]; } y[i] = a * b + 1.f;")


@given(st.lists(st.sampled_from(["$a", "$b", "f", "1", "if", "//", *'()[]{};,+*=$"é ']), max_size=8).map("".join))
def test_any_pattern_is_refused_or_applied(tmp_path_factory, pattern):
    text = FILE.replace('"fmaxf($a, $b)"', f"'{pattern}'").replace('"$a"', f"'{pattern}'")
    try:
        rules = load_rules(saved(tmp_path_factory.getbasetemp(), text))
    except InputError:
        return
    assert all(mutated_source(SOURCE, each.edits) != SOURCE for each in find_mutations(SOURCE, rules))


def test_a_larger_sample_of_pairs_starts_with_the_smaller_and_the_seed_picks_it():
    singles = find_mutations(SOURCE)
    pairs = pair_mutations(singles, 60, seed=1)
    assert len(set(pairs)) == 60
    assert pair_mutations(singles, 10, seed=1) == pairs[:10] != pair_mutations(singles, 10, seed=2)
    assert sum(each.rule == each.second_rule for each in pairs) >= 6


def test_asking_for_too_many_pairs_gives_each_one_whose_edits_are_apart():
    spans = {"a": (0, 4), "b": (2, 6), "c": (6, 9), "d": (8, 12)}
    singles = [Mutation(name, "semantic", (Edit(*span, ""),)) for name, span in spans.items()]
    pairs = pair_mutations(singles, 10**9, seed=0)
    assert sorted(each.rule + each.second_rule for each in pairs) == ["ac", "ad", "bd"]
    assert pair_mutations([], 5, seed=0) == pair_mutations(singles[:1], 5, seed=0) == []


def test_a_single_mutation_is_stored_as_it_was_before_pairs():
    single = find_mutations(SOURCE)[0]
    assert list(msgspec.to_builtins(single)) == ["rule", "family", "edits"]
    pair = pair_mutations(find_mutations(SOURCE), 1, seed=0)[0]
    assert msgspec.json.decode(msgspec.json.encode(pair), type=Mutation) == pair

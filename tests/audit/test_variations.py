from kernelgauge.audit.project.variations import plan_variations
from kernelgauge.run import tested


def test_a_large_test_is_never_grown_past_what_fits():
    def lengths(elements):
        test = tested.Test("t", "t.py", 1, 1, 0, elements, drawn=[4], lines={"op.py": [1]})
        return [each.resize.new for each in plan_variations([test]) if each.resize]

    assert (lengths(2**10), lengths(2**25), lengths(2**28)) == ([7, 13, 2053], [7, 13], [])

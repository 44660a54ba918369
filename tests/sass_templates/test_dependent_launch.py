"""A kernel that lets the next one start and then runs long hangs an H100 that changes processes."""


def test_the_sass_kernels_start_the_next_after_their_main_loop(build_folder):
    sources = [path.read_text() for path in build_folder.glob("default_library/sources/*.sass")]
    looping = [source for source in sources if "BRA next_stage" in source]
    assert len(looping) > 50
    for source in looping:
        assert source.index("PREEXIT") > source.rindex("BRA next_stage")

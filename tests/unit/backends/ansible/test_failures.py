from watchkeeper.backends.ansible.output.failures import without_excerpt

CAUSE = "The task includes an option with an undefined variable.. 'host' is undefined"
MESSAGE = (
    f"{CAUSE}\n\nThe error appears to be in '/p/main.yml': line 4, column 3, but may\nbe elsewhere in the"
    " file.\n\nThe offending line appears to be:\n\n- name: Add\n  ^ here\n"
)


def test_an_excerpt_is_left_out_only_if_it_is_of_the_task_itself():
    assert without_excerpt(MESSAGE, "/p/main.yml:4") == CAUSE
    assert without_excerpt(MESSAGE, "/p/other.yml:4") == MESSAGE

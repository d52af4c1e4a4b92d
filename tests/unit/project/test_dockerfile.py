"""What a Dockerfile says of its image, and of what is installed there."""

import pytest

from helpers import write_files
from watchkeeper.project.project import Project
from watchkeeper.support.errors import UserError


def project_with(folder, dockerfile):
    write_files(folder, {"Dockerfile": dockerfile})
    return Project(folder)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "FROM a\nENV A=1 B='two words'\nENV C three words",
            {"A": "1", "B": "two words", "C": "three words"},
        ),
        ("FROM a\nARG V=2\nARG W\nENV A=v$V B=${W} C=${HOME}/x", {"A": "v2", "B": "", "C": "/opt/ansible/x"}),
        ("ARG V=2\nFROM a\nENV A=$V\nARG V\nENV B=$V", {"A": "", "B": "2"}),
        (
            "FROM a\nARG V=2\nENV A=${V:-1} B=${W:-1} C=${V:+y} D=${W:+y}",
            {"A": "2", "B": "1", "C": "y", "D": ""},
        ),
        ("FROM a AS tools\nENV A=1\nFROM b\nENV B=2", {"B": "2"}),
        ("FROM a AS Base\nENV A=1\nFROM --platform=x base\nENV B=$A", {"A": "1", "B": "1"}),
        ("\ufeffFROM a\r\nenv A=1 \\\r\n  # A comment.\r\n  B=2", {"A": "1", "B": "2"}),
        ("FROM a\nENV A=1 broken\nENV B='$A'\nENV", {"B": "$A"}),
    ],
)
def test_the_variables_are_those_of_the_last_stage(tmp_path, text, expected):
    assert project_with(tmp_path, text).image().variables == expected


@pytest.mark.parametrize(
    ("lines", "path", "source"),
    [
        ("COPY conf/w.yaml ${HOME}/watches.yaml", "./watches.yaml", "conf/w.yaml"),
        ("COPY conf/w.yaml /opt/helm/", "/opt/ansible/w.yaml", "conf/w.yaml"),
        ("COPY --chown=1001 conf/ /etc/operator", "/etc/operator/w.yaml", "conf/w.yaml"),
        ("WORKDIR /app\nCOPY conf/*.yaml .", "w.yaml", "conf/w.yaml"),
        ('COPY ["conf/w.yaml", "$HOME/x"]', "~/x", "conf/w.yaml"),
        ("COPY . .", "conf/w.yaml", "conf/w.yaml"),
        ("COPY conf/w.yaml x\nCOPY Dockerfile x", "x", "Dockerfile"),
        ("COPY --from=tools conf/w.yaml x", "x", None),
        ("COPY conf /etc/operator", "/etc/passwd", None),
        ("COPY ../../../../../../etc/passwd x", "x", None),
    ],
)
def test_a_path_in_the_image_is_traced_to_the_project(tmp_path, lines, path, source):
    write_files(tmp_path, {"conf/w.yaml": ""})
    assert project_with(tmp_path, f"FROM a\n{lines}").image().source_of(path) == source


@pytest.mark.parametrize(
    ("run", "packages"),
    [
        ("pip3 install --no-cache-dir a==1 'b>=2' && echo c", ["a==1", "b>=2"]),
        ("python3.12 -m pip install -U pip setuptools a; pip uninstall b", ["a"]),
        ("pip install a>=2 2>/dev/null", ["a"]),  # The shell takes `>=2` for a redirection.
        ("--mount=type=cache,target=/c X=1 /usr/bin/pip install --prefix /p a", ["a"]),
        ("pip install -i https://index.example/simple a", ["-i https://index.example/simple", "a"]),
        ('["pip", "install", "a"]', ["a"]),
        ("dnf install -y python3-pip a", []),
        ("pip install -r /tmp/not-copied.txt /tmp/made-in-the-build.whl", []),
        ("pip install 'unclosed", []),
    ],
)
def test_the_packages_are_what_pip_is_told_to_install(tmp_path, run, packages):
    assert [each.text for each in project_with(tmp_path, f"FROM a\nRUN {run}").pins().packages] == packages


def test_a_requirements_file_counts_with_those_that_it_includes(tmp_path):
    lines = ["# Why.", "a==1 \\", "  --hash=sha256:0  # Pinned.", "", "-r more.txt", "-c limits.txt"]
    files = {
        "requirements.txt": "molecule",
        "deps/run.txt": "\ufeff" + "\r\n".join(lines),
        "deps/more.txt": "b\n-r run.txt\n",
        "Dockerfile": "FROM a\nCOPY deps /deps\nRUN pip install --requirement=/deps/run.txt",
    }
    write_files(tmp_path, files)
    found = Project(tmp_path).pins().packages
    assert [(str(each.requirement or each.text), each.path, each.line) for each in found] == [
        ("a==1", "deps/run.txt", 2),
        ("b", "deps/more.txt", 1),
        (f"-c {tmp_path}/deps/limits.txt", "deps/run.txt", 6),
    ]


def test_with_no_dockerfile_the_two_usual_files_count(tmp_path):
    collections = (
        "collections:\n- a.b\n- {name: c.d, version: 2.10}\n- name: https://x.example/e.git\n  type: git"
    )
    write_files(tmp_path, {"requirements.txt": "a", "requirements.yml": collections})
    pins = Project(tmp_path).pins()
    assert [each.text for each in pins.packages] == ["a"]
    assert [(each.name, each.version, each.line, each.is_from_galaxy) for each in pins.collections] == [
        ("a.b", "*", 2, True),
        ("c.d", "2.10", 3, True),
        ("https://x.example/e.git", "*", 4, False),
    ]


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        ("ansible-galaxy collection install --force -r ${HOME}/r.yml -p /c", [("a.b", "1.0.0")]),
        ("ansible-galaxy install -r r.yml", [("a.b", "1.0.0")]),
        ("ansible-galaxy collection install c.d:==2.0.0 'e.f>=3'", [("c.d", "==2.0.0"), ("e.f", ">=3")]),
        ("ansible-galaxy role install -r r.yml someone.role", []),
    ],
)
def test_the_collections_are_what_galaxy_is_told_to_install(tmp_path, run, expected):
    write_files(tmp_path, {"requirements.yml": "collections: [{name: a.b, version: 1.0.0}]"})
    project = project_with(tmp_path, f"FROM a\nCOPY requirements.yml ${{HOME}}/r.yml\nRUN {run}")
    assert [(each.name, each.version) for each in project.pins().collections] == expected


@pytest.mark.parametrize(
    "text", ["", "collections:", "collections: []", "- src: someone.role", "roles: [a.b]"]
)
def test_a_file_may_list_no_collections(tmp_path, text):
    write_files(tmp_path, {"requirements.yml": text})
    assert not Project(tmp_path).pins().collections


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("collections: a.b", "requirements.yml:1: `collections` must be a list"),
        ("collections:\n- version: 1.0.0", "requirements.yml:2: this collection has no name"),
        ("collections:\n\t- a.b", "requirements.yml:2: "),
    ],
)
def test_a_wrong_list_of_collections_is_refused_with_its_line(tmp_path, text, message):
    write_files(tmp_path, {"requirements.yml": text})
    with pytest.raises(UserError, match=message):
        Project(tmp_path).pins()

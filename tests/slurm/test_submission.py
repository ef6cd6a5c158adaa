import pytest


@pytest.mark.parametrize("command", [["sbatch", "--wrap=true"], ["srun", "true"], ["salloc", "true"]])
def test_a_misspelt_policy_is_refused_with_the_right_spellings(cluster, command):
    result = cluster.user(command[0], "--stage-policy=smal-files", command[1], check=False)
    assert result.returncode != 0
    assert "small-files" in result.stderr
    assert cluster.root("squeue", "-h").stdout == ""


@pytest.mark.parametrize(
    ("directive", "spelling"),
    [("--stage-budget=20gigs", "500MB"), ("--stage-wait=most", "all"), ("--stage-check=always", "never")],
)
def test_a_misspelt_directive_is_refused(cluster, directive, spelling):
    with pytest.raises(AssertionError, match=f"(?s)exited.*stager: .*{spelling}"):
        cluster.submit("true", directive)


def test_a_broken_policy_file_is_refused_with_its_line(cluster):
    policy = cluster.new_folder() / "mine.yaml"
    policy.write_text("include:\n  - sise: {below: 2MB}\n")
    result = cluster.user("sbatch", f"--stage-policy={policy}", "--wrap=true", check=False)
    assert result.returncode != 0
    assert f"{policy}, line 2" in result.stderr


def test_a_profile_that_an_earlier_job_may_write_only_warns(cluster):
    result = cluster.user("sbatch", "--hold", "--stage-profile=later.darshan", "--wrap=true")
    assert f"stager: warning: {cluster.work}/later.darshan" in result.stderr


def test_the_learned_policy_is_refused_unless_the_site_names_a_model(cluster):
    submit = ["sbatch", "--hold", "--stage-policy=learned", "--wrap=true"]
    result = cluster.user(*submit, check=False)
    assert result.returncode != 0
    assert f"{cluster.site_file} names none" in result.stderr
    cluster.configure(model="/on/the/nodes.json")
    assert "warning: the model /on/the/nodes.json does not exist here" in cluster.user(*submit).stderr


def test_help_lists_the_options(cluster):
    text = cluster.user("sbatch", "--help").stdout
    assert all(f"--stage-{name}" in text for name in ("policy", "profile", "manifest", "budget", "wait", "check"))

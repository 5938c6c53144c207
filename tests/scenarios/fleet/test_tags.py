def test_other_hosts_describe_a_base_as_the_checkout_does_before_and_after_a_rebase(
    project, url, hire
):
    project.numbered(1)
    project.git("tag", "-am", "Release", "v1.0")
    project.grow(120)
    first = project.git("describe")
    project.mission(
        worker={"command": "git describe > {paths}"},
        judge={"gate": f"git describe >> {project.shared}/trace"},
    )
    hire(url, "planner worker judge")

    project.cli("submit", "--nats", url, "--wait")
    assert (project.on_branch("f01.txt"), project.trace()[0]) == (first, first)

    project.commit({"f02.txt": ""})
    project.git("tag", "-am", "Release", "v2.0")
    project.cli("rebase", "--nats", url)
    project.cli("submit", "--nats", url, "--wait")
    assert "v2.0" in project.trace()
    assert project.on_branch("f02.txt").startswith("v2.0")

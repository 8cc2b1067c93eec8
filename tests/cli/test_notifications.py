"""Nothing is booked while these addresses are set, so nothing is sent."""

import io

ADDRESS = "json://127.0.0.1:9/t0psecret"


def test_a_notification_is_set_changed_listed_and_removed(run, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(f"\ufeff{ADDRESS}\r\n"))
    assert run("notification set ada --subject user:ada --to -").code == 0
    assert run("notification set ada --subject user:ada --events confirmed,Moved").code == 0
    assert run("notification list").lines[1:] == ["ada user:ada json 0 confirmed, moved"]
    assert run("notification remove ada").out == "Removed notification ada.\n"
    assert run("notification list").out == "No notifications.\n"


def test_a_site_file_has_notifications(run, client, tmp_path):
    site = tmp_path / "site.yaml"
    site.write_text(
        f"notifications:\n  team: {{subject: 'project:climate', url: '{ADDRESS}', events: [ending]}}"
    )
    assert run("apply", site).out == "Applied notification team\n"
    assert client.put_notification("team", client.notification("team")).events == ["ending"]
    client.delete_notification("team")

    site.write_text(site.read_text().replace("json", "pigeon"))
    refused = run("apply", site)
    assert "notifications.team" in refused.err
    assert "no service pigeon://" in refused.err
    assert "t0psecret" not in refused.err

# The template of every environment's runners. To change it, copy this file and name the copy in the
# setting `nomad_template`. The service fills in the job's id, type and meta, the ports, and the driver,
# config, CPU and memory of the task "runner".
#
# A copy needs one group, with one task or a task named "runner". An environment's `config` is laid over
# the task's. The file is read at start, and idle runners are replaced if it has changed. If Nomad cannot
# parse it, no runner starts, and a PUT of an environment gets 409 `template_invalid` with the line.
job "runner" {
  datacenters = ["*"]

  group "runner" {
    ephemeral_disk {
      size = 50
    }

    task "runner" {
      kill_timeout = "5s"

      logs {
        max_files     = 2
        max_file_size = 5
      }
    }
  }
}

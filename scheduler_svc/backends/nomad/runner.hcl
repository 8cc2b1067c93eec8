# The template of every environment's runners. To change it, copy this file and name the copy in the
# setting `nomad_template`. The service fills in the job's id, type and meta, the ports, and the driver,
# config, CPU and memory of the task "runner".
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

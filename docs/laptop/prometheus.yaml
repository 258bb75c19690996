global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yaml]
# By DNS, so that `docker compose up --scale serve=3` adds targets. The rules select these job names.
scrape_configs:
  - job_name: novelty-broker-serve
    dns_sd_configs: [{names: [serve], type: A, port: 9464}]
  - job_name: novelty-broker-watch
    dns_sd_configs: [{names: [watch], type: A, port: 9464}]
  - job_name: novelty-broker-track
    dns_sd_configs: [{names: [track], type: A, port: 9464}]

global:
  # A finished run stays up for one more scrape, so a short interval also lets it exit sooner.
  scrape_interval: 2s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: greenline
    file_sd_configs:
      - files: [targets.yml]

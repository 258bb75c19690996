apiVersion: v2
name: novelty-broker
description: An alert broker that finds novel astronomical spectra in a Kafka stream
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.27.0-0"

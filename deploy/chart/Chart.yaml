apiVersion: v2
name: gangpack
description: Gang and topology-aware scheduling for GPU clusters
type: application
version: 0.1.0
appVersion: 0.1.0

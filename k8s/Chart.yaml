apiVersion: v2
name: manycap
description: An image-captioning service that gives one accurate caption, or twenty different ones
type: application
version: 0.1.0
appVersion: 0.1.0

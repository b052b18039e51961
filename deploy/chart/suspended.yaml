# The kinds that gangpack suspends and resumes, by API group. A test holds this equal to those that it can.
batch: [jobs]
jobset.x-k8s.io: [jobsets]
kubeflow.org: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
ray.io: [rayclusters, rayjobs]
trainer.kubeflow.org: [trainjobs]
workload.codeflare.dev: [appwrappers]

import gpuship

ns = gpuship.invoke_tasks()

from greenline.cli.starting.diagnosis import Diagnosis

Finding = Diagnosis

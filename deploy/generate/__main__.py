from deploy.generate.files import generated_files
from deploy.generate.thresholds import Thresholds

for path, text in generated_files(Thresholds()).items():
    path.write_text(text)
    print(path)

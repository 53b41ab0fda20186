version: 1
measurements: device.csv
age_s: 3600
array: {wire_ohms: 2}

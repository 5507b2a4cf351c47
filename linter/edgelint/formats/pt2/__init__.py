"""The zip containers of torch.export.save and exir.save, and ETRecords."""

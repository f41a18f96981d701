"""The live platform: records in, risks out, feedback kept. Plain `periop serve` never imports it."""

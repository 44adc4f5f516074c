"""The semantic stage: keyframes in, vision-language features out."""

# One GPU instance, which runs `boot` and ends when that turns it off. docs/cloud.md is the guide.

terraform {
  required_version = ">= 1.5"
  required_providers {
    aws = { source = "hashicorp/aws", version = "~> 6.46" }
  }
}

data "aws_ec2_instance_type" "job" {
  instance_type = var.instance_type
}

data "aws_ami" "with_driver" {
  owners      = ["amazon"]
  most_recent = true

  filter {
    name   = "name"
    values = ["Deep Learning ${local.is_arm ? "ARM64 " : ""}Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04) ????????"]
  }
}

data "aws_subnet" "given" {
  count = var.subnet == null ? 0 : 1
  id    = var.subnet
}

locals {
  is_arm = contains(data.aws_ec2_instance_type.job.supported_architectures, "arm64")
  words = concat(["s3://${aws_s3_bucket.job.id}", tostring(ceil(var.minutes * 60))],
  var.bundle == null ? ["run"] : ["replay", "bundle.zip"], var.arguments)
}

resource "aws_security_group" "job" {
  name        = aws_s3_bucket.job.id
  description = "Nothing comes in"
  vpc_id      = one(data.aws_subnet.given[*].vpc_id)
  ingress     = []

  egress {
    protocol    = "-1"
    from_port   = 0
    to_port     = 0
    cidr_blocks = ["0.0.0.0/0"]
  }
}

resource "aws_iam_role" "job" {
  name = aws_s3_bucket.job.id
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy" "job" {
  role = aws_iam_role.job.id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      { Effect = "Allow", Action = "s3:ListBucket", Resource = aws_s3_bucket.job.arn },
      { Effect = "Allow", Action = "s3:GetObject", Resource = "${aws_s3_bucket.job.arn}/input/*" },
      { Effect = "Allow", Action = ["s3:PutObject", "s3:AbortMultipartUpload"], Resource = "${aws_s3_bucket.job.arn}/results/*" },
    ]
  })
}

resource "aws_iam_instance_profile" "job" {
  name = aws_s3_bucket.job.id
  role = aws_iam_role_policy.job.role
}

resource "aws_instance" "job" {
  ami                    = data.aws_ami.with_driver.id
  instance_type          = var.instance_type
  subnet_id              = var.subnet
  vpc_security_group_ids = [aws_security_group.job.id]
  iam_instance_profile   = aws_iam_instance_profile.job.name
  tags                   = { Name = aws_s3_bucket.job.id }
  # A one-time spot instance cannot be stopped, so it ends anyway.
  instance_initiated_shutdown_behavior = var.spot ? null : "terminate"

  # Another job needs another machine, so all that makes up the job is named here.
  user_data_replace_on_change = true
  user_data                   = <<-END
    #!/bin/bash
    # ${var.instance_type}, with input ${sha256(jsonencode({ for name, file in aws_s3_object.input : name => file.source_hash }))}
    CRASHRATE_PACKAGES='${join(" ", var.packages)}'
    set -- ${join(" ", [for word in local.words : "'${replace(word, "'", "'\\''")}'"])}
    ${replace(file("${path.module}/boot"), "\r\n", "\n")}
  END

  root_block_device {
    encrypted   = true
    volume_type = "gp3"
    volume_size = var.disk_gib
  }

  metadata_options {
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  dynamic "instance_market_options" {
    for_each = var.spot ? ["spot"] : []
    content {
      market_type = "spot"
      spot_options {
        spot_instance_type             = "one-time"
        instance_interruption_behavior = "terminate"
      }
    }
  }

  depends_on = [aws_iam_role_policy.deadline, aws_scheduler_schedule.rehearsal]

  # A new image is no reason to end a job.
  lifecycle {
    ignore_changes = [ami]
  }
}

output "instance" {
  description = "The machine's id."
  value       = aws_instance.job.id
}
